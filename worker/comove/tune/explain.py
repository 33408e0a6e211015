"""A proposal in words, for the person who asked."""

from collections.abc import Iterator

from comove.durations import format_duration
from comove.tune.check import Option
from comove.tune.document import Tuned, chosen
from comove.tune.search import FEWEST_TICKS
from comove.tune.toml import quoted
from comove.tune.verdict import PROMISED_RATIO

_HEADINGS = ("", "families", "streams", "births", "shuffled", "deltas/tick", "ms/tick")
_NOTHING = f"""\
Nothing moves together here more than by chance: no settings were found that give {PROMISED_RATIO} times
the births of shuffled data, so none are proposed."""
_LASTING = f"""\
These clusters live too long to give {PROMISED_RATIO} times the births of shuffled data, and no
settings that do were nearly as good. They are proposed because shuffled data has hardly any like them."""
_TOO_SHORT = f"""\
That is too little. It takes at least {FEWEST_TICKS} ticks, and no fewer than min_ticks, in each of which
two streams report: give a longer sample, or another --tick."""
LEGEND = """\
"streams" were in a family at some time. "shuffled" counts the births after each stream is rotated in time
by its own random amount: what chance alone gives. The first row is the proposal; to take another, give its
flags to `comove tune`."""


def explain(tuned: Tuned) -> Iterator[str]:
    proposal = tuned.proposal
    sample = f"{proposal.streams:,} streams over {proposal.ticks:,} ticks of {format_duration(tuned.tick)}"
    yield f"Group {quoted(tuned.group)}: {sample}."
    if proposal.too_short:
        yield _TOO_SHORT
    elif not proposal.options:
        yield _NOTHING
    else:
        yield from _table(proposal.options)
        if not proposal.options[0].verdict.has_the_births:
            yield _LASTING
    if proposal.hurried:
        yield "Time ran out before everything was tried. Each setting that you give leaves less to try."
    yield ""


def _table(options: list[Option]) -> Iterator[str]:
    rows = [_HEADINGS, *(_figures(number, option) for number, option in enumerate(options, 1))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, flags in zip(rows, ["settings", *map(_flags, options)], strict=True):
        yield "  ".join([*(cell.rjust(width) for cell, width in zip(row, widths, strict=True)), flags])


def _figures(number: int, option: Option) -> tuple[str, ...]:
    counts = option.families, option.streams, option.verdict.real.births, option.verdict.chance.births
    return str(number), *(f"{n:,}" for n in counts), f"{option.deltas:,.1f}", f"{1e3 * option.seconds:.2f}"


def _flags(option: Option) -> str:
    return " ".join(
        f"--{key.replace('_', '-')}={value}" for key, value in chosen(option.verdict.rules).items()
    )
