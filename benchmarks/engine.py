"""Time a whole `Tracker.update` beside SciPy's k-d tree and igraph on the last `min_ticks` ticks.

    python benchmarks/engine.py TOOLS [WORKLOAD ...] [--seed N]

TOOLS is a folder with `workloads.py` and `oracle.py`. The two must find the same sets of streams.
"""

import argparse
import sys
from time import perf_counter

import numpy as np

from comove import Tracker

BASELINE_SECONDS = 3  # spent on each workload, on ticks spread over those that are timed


def measure(values, params, oracle):
    whole, whole_params = oracle.as_integers(values, params)
    timed = range(params.window, values.shape[1])
    sampled = np.random.default_rng(0).permutation(timed)[:20].tolist()
    tracker, ours, deltas, growing = Tracker(**params._asdict()), [], 0, {}
    for tick, row in enumerate(np.ascontiguousarray(values.T)):
        began = perf_counter()
        changes = tracker.update(row)
        if tick in timed:
            ours.append(perf_counter() - began)
            deltas += len(changes)
        assert not any(change.type == "overflow" for change in changes)
        if tick in sampled:
            growing[tick] = {frozenset(c.streams) for c in tracker.clusters if c.growing}

    theirs = []
    for tick in sampled:
        block = whole[:, tick - params.min_ticks + 1 : tick + 1]
        began = perf_counter()
        cliques = oracle.library_baseline(block, whole_params.alpha, params.min_streams)
        theirs.append(perf_counter() - began)
        if (np.isfinite(block).sum(axis=0) >= 2).all():
            widest = {a for a in growing[tick] if not any(a < b for b in growing[tick])}
            assert widest == {frozenset(clique.tolist()) for clique in cliques}, f"tick {tick} differs"
        if sum(theirs) > BASELINE_SECONDS:
            break
    return np.mean(ours), np.mean(theirs), deltas / len(timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sys.path.insert(0, args.tools)
    import oracle
    import workloads

    print("| Workload | Streams | Deltas a tick | comove, ms | Baseline, ms | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in args.names or workloads.WORKLOADS:
        values, params = workloads.load(name, args.seed)
        ours, theirs, deltas = measure(values, params, oracle)
        figures = f"{deltas:,.0f} | {1e3 * ours:.3f} | {1e3 * theirs:,.1f} | {theirs / ours:,.0f}x"
        print(f"| {name} | {len(values):,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
