"""Time a whole `Tracker.update` beside SciPy's k-d tree and igraph on the last `min_ticks` ticks.

    python benchmarks/engine.py TOOLS [WORKLOAD ...] [--seed N]

TOOLS is a folder with `workloads.py` and `oracle.py`. The two must find the same sets of streams.
Without a WORKLOAD it runs them all, and then times a long window and a small group. Times are processor time.
"""

import argparse
import sys
from time import process_time
from unittest.mock import patch

import numpy as np

from comove import Tracker

TARGETS = {  # times the baseline's speed
    "ecg-0-30-3": 150,
    "ecg-0-150-2": 1_500,
    "ecg-1-10-9": 50,
    "ecg-1-35-5": 250,
    "planted-5k": 60,
    "planted-20k": 400,
    "stocks": 5,
    "traffic": 2,
    "cpu": 8,
    "herds": 10_000,
    "walks-30k": 15,
    "walks-300k": 20,
}
BASELINE_SECONDS = 3  # spent on each workload, on the timed ticks in random order
CHECKED_TICKS = 20
LONG_WORKLOADS, LONG_TICKS, WINDOWS, WINDOW_TARGET = (
    ["planted-5k", "herds-small", "traffic"],
    2_000,
    (100, 1_000),
    1.3,
)
SMALL_TICKS, SMALL_TARGET = 20_000, 20  # and microseconds


def time_ticks(rows, first, **settings):
    """The mean seconds and deltas of the ticks from `first` on. Freeing the deltas counts too."""
    tracker = Tracker(**settings)
    for row in rows[:first]:
        tracker.update(row)
    began = process_time()
    deltas = sum(len(tracker.update(row)) for row in rows[first:])
    return (process_time() - began) / len(rows[first:]), deltas / len(rows[first:])


def time_baseline(values, params, oracle):
    """Its mean seconds, and by tick some of the sets that it found."""
    whole, whole_params = oracle.as_integers(values, params)
    seconds, found = [], {}
    for tick in np.random.default_rng(0).permutation(range(params.window, values.shape[1])).tolist():
        block = whole[:, tick - params.min_ticks + 1 : tick + 1]
        began = process_time()
        cliques = oracle.library_baseline(block, whole_params.alpha, params.min_streams)
        seconds.append(process_time() - began)
        if len(found) < CHECKED_TICKS and (np.isfinite(block).sum(axis=0) >= 2).all():
            found[tick] = {frozenset(clique.tolist()) for clique in cliques}
        if sum(seconds) > BASELINE_SECONDS:
            break
    return np.mean(seconds), found


def check(rows, params, expected):
    tracker = Tracker(**params._asdict())
    for tick, row in enumerate(rows):
        assert not any(delta.type == "overflow" for delta in tracker.update(row))
        if tick in expected:
            growing = {frozenset(cluster.streams) for cluster in tracker.growing}
            widest = {a for a in growing if not any(a < b for b in growing)}
            assert widest == expected[tick], f"tick {tick} differs"


def against_baseline(names, seed, workloads, oracle):
    print("| Workload | Streams | Deltas a tick | comove, ms | Baseline, ms | Ratio | Target |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in names:
        values, params = workloads.load(name, seed)
        rows = np.ascontiguousarray(values.T)
        theirs, found = time_baseline(values, params, oracle)
        check(rows, params, found)
        ours, deltas = time_ticks(rows, params.window, **params._asdict())
        ratio = theirs / ours
        target = f"{TARGETS[name]:,}x{missed(ratio < TARGETS[name])}" if name in TARGETS else ""
        figures = f"{deltas:,.0f} | {1e3 * ours:.3f} | {1e3 * theirs:,.1f} | {ratio:,.{int(ratio < 10)}f}x"
        print(f"| {name} | {len(values):,} | {figures} | {target} |", flush=True)


def long_windows(seed, workloads):
    """The same ticks under each window, once the longer is full. Each time is the least of three."""
    print("\n| Workload | `window` {:,}, ms | `window` {:,}, ms | Ratio | Target |".format(*WINDOWS))
    print("|---|--:|--:|--:|--:|")
    for name in LONG_WORKLOADS:
        with patch.object(workloads, "TICKS", LONG_TICKS):
            values, params = workloads.load(name, seed)
        rows, settings = (
            np.ascontiguousarray(values.T),
            [params._replace(window=w)._asdict() for w in WINDOWS],
        )
        runs = [[time_ticks(rows, max(WINDOWS), **own)[0] for own in settings] for _ in range(3)]
        short, long = 1e3 * np.min(runs, axis=0)
        target = f"{WINDOW_TARGET}{missed(long / short > WINDOW_TARGET)}"
        print(f"| {name} | {short:.3f} | {long:.3f} | {long / short:.2f} | {target} |", flush=True)


def small_group(seed):
    print("\n| A tick of 20 streams at which no cluster begins or ends | µs | Target |")
    print("|---|--:|--:|")
    noise = np.random.default_rng(seed).uniform(0, 0.4, (SMALL_TICKS, 20))
    for clusters, size in (0, 1), (4, 5):
        seconds, deltas = time_ticks(np.arange(20) // size + noise, 100, alpha=0.5)
        assert deltas == clusters
        target = f"{SMALL_TARGET}{missed(1e6 * seconds > SMALL_TARGET)}"
        print(f"| with {clusters or 'no'} clusters | {1e6 * seconds:.1f} | {target} |")


def missed(it_is):
    return ", missed" if it_is else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sys.path.insert(0, args.tools)
    import oracle
    import workloads

    against_baseline(args.names or workloads.WORKLOADS, args.seed, workloads, oracle)
    if not args.names:
        long_windows(args.seed, workloads)
        small_group(args.seed)


if __name__ == "__main__":
    main()
