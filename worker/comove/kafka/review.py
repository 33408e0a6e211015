"""What the settings make of the latest messages, in words."""

import time
from collections import Counter
from contextlib import closing

from comove.durations import format_duration
from comove.errors import InputError
from comove.kafka.decoding import input_decoder
from comove.kafka.sample import Latest, decoded_records
from comove.payloads.guess import FILTER_ADVICE, advice
from comove.pipeline.packed import pack
from comove.pipeline.times import to_datetime
from comove.settings import Settings

_RECORDS = 500  # over all partitions


def review(settings: Settings) -> str:
    """Raises InputError if something is wrong with them."""
    with closing(Latest(settings)) as latest:
        each = 1 + _RECORDS // max(1, len(latest.sizes))
        records = [record for source in latest.sizes for record in latest.records(source, each)]
    stretches = list(decoded_records(input_decoder(settings), records))
    if not (messages := [payload for record in records if (payload := record.value()) is not None]):
        return "there are none yet"

    bad = [(records[s.start + at], why) for s, decoded in stretches for at, why in decoded.unreadable.items()]
    if bad:
        record, problem = bad[0]
        example = record.value() or b""
        raise InputError(
            f"{len(bad)} of the latest {len(messages)} would go to dead letters, such as {example[:300]!r}: "
            f"{problem!r}; {advice(example, record.key(), settings.input)}"
        )
    readings = [reading for _, decoded in stretches for reading in pack(decoded.readings).rows()]
    if not readings:
        raise InputError(
            f"the latest {len(messages)} hold no readings, such as {messages[0][:300]!r}; {FILTER_ADVICE}"
        )
    group, stream, ts, value = max(readings, key=lambda reading: reading[2])
    newest = f"group {group!r}, stream {stream!r}, {to_datetime(ts).isoformat()}, value {value}"
    if ts > time.time_ns() + settings.align.max_ahead:
        raise InputError(
            f"a reading is more than align.max_ahead past the clock: {newest}; "
            "check input.time, and the sender's clock and time zone"
        )
    groups, streams = {reading[0] for reading in readings}, {reading[:2] for reading in readings}
    return (
        f"the latest {len(messages)} hold {len(readings)} reading(s) of {len(streams)} stream(s) in "
        f"{len(groups)} group(s); the newest has {newest}{_doubt_about_tick(readings, settings)}"
    )


def _doubt_about_tick(readings: list[tuple[str, str, int, float]], settings: Settings) -> str:
    """Only a doubt, as so few messages may show a part of each tick."""
    ((group, _),) = Counter(reading[0] for reading in readings).most_common(1)
    tick = settings.timing(settings.align.tick)[group].tick
    present = {(stream, ts // tick) for of, stream, ts, _ in readings if of == group}
    recurring = sum(ticks > 1 for ticks in Counter(stream for stream, _ in present).values())
    fullest = max(Counter(interval for _, interval in present).values())
    if 2 * fullest >= recurring:
        return ""
    return (
        f"; no tick of {format_duration(tick)} has more than {fullest} of the streams of {group!r}, "
        "so align.tick may be too short: see `comove tune`"
    )
