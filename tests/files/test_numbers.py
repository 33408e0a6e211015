import random
import struct
from math import isfinite

import pytest


def column(cells, separator=";"):
    return f"ts{separator}a\n" + "".join(f'{t}{separator}"{cell}"\n' for t, cell in enumerate(cells))


@pytest.mark.parametrize("mark", ".,")
def test_values_are_the_doubles_that_python_reads(readings, mark):
    rng = random.Random(0)
    doubles = filter(isfinite, struct.unpack("2000d", rng.randbytes(16_000)))
    texts = [*map(repr, doubles), *(f"{rng.uniform(-99, 99):.{rng.randrange(25)}f}" for _ in range(2000))]
    texts += ["9007199254740993", "2.2250738585072011e-308", "5e-324", "+1.5", ".5", "5.", "1E3"]
    found = readings(column(text.replace(".", mark) for text in texts))
    assert [value for _, _, value in found] == list(map(float, texts))


def test_missing_values_are_left_out(readings):
    missing = [
        "",
        " ",
        "NaN",
        "-nan",
        "NULL",
        "None",
        "NA",
        "n/a",
        "#N/A",
        "-",
        "..",
        "inf",
        "-Infinity",
        "1e999",
    ]
    assert readings(column(["0.5", *missing])) == readings(column(["0,5", *missing])) == [("a", 0, 0.5)]


@pytest.mark.parametrize(
    "cell",
    ["-1,234,567.5", "-1.234.567,5", "-1 234 567,5", "-1'234'567.5", "-12,34,567.5", "\u22121234567.5"],
)
def test_thousands_may_be_marked(readings, cell):
    assert readings(column([cell])) == [("a", 0, -1234567.5)]


def test_another_number_or_the_option_settles_the_mark(readings, error):
    assert "line 3, column 'a': '1.234' may have decimals or thousands: pass --decimal" in error(
        column(["7", "1.234"])
    )
    assert "'1,234' may have decimals or thousands" in error(column(["1,234"], ","))
    assert readings(column(["1.234"], ","))[0][2] == 1.234
    assert readings(column(["1.234", "0.125"]))[0][2] == 1.234
    assert readings(column(["1.234", "0,5"]))[0][2] == 1234
    assert readings(column(["1.234"]), decimal="comma")[0][2] == 1234


def test_the_mark_holds_for_the_whole_file(readings, error, small_pieces):
    start = ["7"] * 30 + ["0,5"] * 30
    assert readings(column([*start, "1.234"]))[-1] == ("a", 60, 1234)
    assert "line 62, column 'a': '1.5' is not a number with a decimal comma" in error(column([*start, "1.5"]))


@pytest.mark.parametrize("cell", ["#DIV/0!", "12%", "1,23.5", "0x10", "1 2"])
def test_other_text_is_refused(error, cell):
    assert f"line 4, column 'a': {cell!r} is not a number" in error(column(["0.5", "1", cell]))
