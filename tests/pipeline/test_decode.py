import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comove.pipeline.decode import decode
from comove.pipeline.names import Numbering, join_names, split_names

GOOD = b'{"group":"g","stream":"a","ts":1767225600250,"value":20.5}'
GOOD_READING = ("g", "a", 1767225600_250_000_000, 20.5)


def decoded(*payloads):
    r, _, unreadable = decode(payloads, lambda _: 7)
    rows = zip(r.stream.tolist(), r.ts.tolist(), r.value.tolist(), strict=True)
    return [(r.groups[r.group_of[s]], r.streams[s], ts, value) for s, ts, value in rows], unreadable


@pytest.mark.parametrize(
    "ts",
    [
        b"1767225600.25",
        b"1767225600250",
        b"1767225600250000",
        b"1767225600250000000",
        b'"1767225600250"',
        b'"2026-01-01T00:00:00.25Z"',
        b'"2026-01-01t01:00:00.250+01:00"',
    ],
)
def test_every_spelling_of_a_time(ts):
    payload = GOOD.replace(b"1767225600250", ts)
    assert decoded(payload) == ([GOOD_READING], {})
    assert decoded(GOOD, payload) == ([GOOD_READING] * 2, {})


def test_defaults_and_missing_values():
    payloads = (
        b'{"values":{"a":1,"b":null,"c":NaN,"d":"-inf","e":"2.5"}}',
        b'{"stream":"f","value":null}',
        None,
    )
    assert decoded(*payloads) == ([("default", "a", 7, 1.0), ("default", "e", 7, 2.5)], {})


@pytest.mark.parametrize(
    ("payload", "problem"),
    [
        (b"", "truncated"),
        (b"20.5", "Expected `object`"),
        (GOOD + GOOD, "trailing"),
        (b'{"stream":"a"}', "either `stream` and `value`, or `values`"),
        (b'{"stream":"a","value":1,"values":{"b":1}}', "either"),
        (b'{"stream":"a","value":true}', "$.value"),
        (b'{"stream":"","value":1}', "$.stream"),
        (b'{"stream":"%s","value":1}' % (b"x" * 1025), "1024"),
        (b'{"stream":"\\ud800","value":1}', ""),
        (b'{"stream":"\\ud800","value":NaN}', ""),
        (b'{"stream":"a","value":1,"ts":"noon"}', "'noon'"),
        (b'{"stream":"a","value":1,"ts":99999999999999999999999}', "outside the years"),
        (b'{"stream":"a","value":1,"ts":1e300}', ""),
        (b'{"x":' + b"[" * 100_000, "recursion"),
    ],
    ids=lambda value: value[:30],
)
def test_an_unreadable_message_costs_only_itself(payload, problem):
    readings, unreadable = decoded(GOOD, payload, GOOD)
    assert readings == [GOOD_READING] * 2
    assert list(unreadable) == [1]
    assert problem in unreadable[1]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.text("a\0é€", max_size=3)))))
def test_names_keep_their_numbers_whatever_they_contain(batches):
    numbering, known = Numbering(), {scope: [] for scope in range(3)}
    for batch in batches:
        scopes, names = np.array([scope for scope, _ in batch], np.int32), [name for _, name in batch]
        assert split_names(join_names(names)) == names
        numbers, new = numbering.look_up(join_names(names), scopes)
        for scope, name in new:
            known[scope].append(name)
        assert numbers.tolist() == [known[scope].index(name) for scope, name in batch]
