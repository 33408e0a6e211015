"""The right answer, straight from the definition: every subset over every interval, in exact decimals."""

from decimal import Decimal
from itertools import combinations
from math import sqrt


def holds(rows, streams, start, end, alpha):
    for row in rows[start : end + 1]:
        if any(row.get(stream) is None for stream in streams):
            return False
        values = [Decimal(str(row[stream])) for stream in streams]
        if max(values) - min(values) > Decimal(str(alpha)):
            return False
    return True


def maximal_clusters(rows, alpha, min_streams, min_ticks, window):
    """The (streams, start, end) of the window that ends with the last row."""
    names = sorted({name for row in rows for name in row})
    first, last = max(0, len(rows) - window), len(rows) - 1
    clusters = {
        (streams, start, end)
        for size in range(min_streams, len(names) + 1)
        for streams in combinations(names, size)
        for start in range(first, last + 1)
        for end in range(start + min_ticks - 1, last + 1)
        if holds(rows, streams, start, end, alpha)
    }
    return {
        (streams, start, end)
        for streams, start, end in clusters
        if (streams, start - 1, end) not in clusters
        and (streams, start, end + 1) not in clusters
        and not any((tuple(sorted((*streams, name))), start, end) in clusters for name in names)
    }


def prepared(
    rows, min_ticks, compare="value", scale=None, only_above=None, only_below=None, min_move=None, hold=0
):
    """The values to cluster, stream by stream and tick by tick."""
    result = [{} for _ in rows]
    for name in {name for row in rows for name in row}:
        reported = [row.get(name) for row in rows]
        compared = [_compared(reported, tick, compare, hold) for tick in range(len(rows))]
        kept = []
        for tick, (x, value) in enumerate(zip(reported, compared, strict=True)):
            if value is not None and scale:
                known = _present(compared, tick, scale)
                size = sqrt(sum(v * v for v in known) / len(known))
                value = round(value / size, 9) if size and len(known) >= scale / 2 else None
            if value is not None:
                lately = [Decimal(str(v)) for v in _present(reported, tick, min_ticks)]
                if (
                    (only_above is not None and x <= only_above)
                    or (only_below is not None and x >= only_below)
                    or (min_move is not None and max(lately) - min(lately) <= Decimal(str(min_move)))
                ):
                    value = None
            kept.append(value)
            source = _last_report(reported, tick, hold)
            result[tick][name] = None if source is None else kept[source]
    return result


def _compared(reported, tick, compare, hold):
    x, before = reported[tick], _last_report(reported, tick - 1, hold)
    if x is None or compare == "value":
        return x
    if before is None:
        return None
    p = reported[before]
    if compare == "change":
        return float(Decimal(str(x)) - Decimal(str(p)))
    return round((x - p) / abs(p), 9) if p else None


def _last_report(reported, tick, ticks_back):
    return next((t for t in range(tick, max(tick - ticks_back, 0) - 1, -1) if reported[t] is not None), None)


def _present(values, tick, ticks):
    return [value for value in values[max(0, tick - ticks + 1) : tick + 1] if value is not None]


class Fold:
    """What a subscriber holds. It checks the rules that every stream of one group's deltas must keep."""

    def __init__(self):
        self.answer, self.seq, self.ended, self.used = {}, 0, set(), set()

    def take(self, delta):
        assert delta.seq == self.seq
        self.seq += 1
        if delta.type == "overflow":
            return
        if delta.type == "born":
            assert delta.id not in self.used
            assert list(delta.streams) == sorted(set(delta.streams))
            self.used.add(delta.id)
            self.answer[delta.id] = (delta.streams, delta.start, delta.end)
        streams, start, end = self.answer[delta.id]
        assert (delta.start, delta.size) == (start, len(streams))
        assert delta.type == "expired" or delta.id not in self.ended
        if delta.type == "expanded":
            self.answer[delta.id] = (streams, start, delta.end)
        else:
            assert delta.end == end
        if delta.type == "ended":
            self.ended.add(delta.id)
        if delta.type == "expired":
            del self.answer[delta.id]
