"""The experiments of Kontaki, Papadopoulos and Manolopoulos (their figures 9 and 10b), as one plot.

    python benchmarks/paper.py TOOLS [--seed N] [--out docs/paper.svg]

TOOLS is a folder with `workloads.py`. CI clusters a whole window afresh, which is `find_clusters`. CM-UPALL
brings the answer up to date for one tick, which is `Tracker.update`. The two must give the same clusters.
"""

import argparse
import sys
from pathlib import Path
from time import process_time
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import FormatStrFormatter, NullLocator

from comove import Tracker, find_clusters

WINDOWS = [25, 50, 100, 200, 400]
STREAMS = [1_000, 2_000, 5_000, 10_000, 20_000]
ALPHAS = [0.1, 0.15, 0.2, 0.25, 0.3]
UPDATES, COMPARE_EVERY = 100, 20  # ticks after the window is full


def measure(values, window, **settings):
    """The mean milliseconds of CI and of CM-UPALL."""
    rows, tracker = np.ascontiguousarray(values.T), Tracker(window=window, **settings)
    afresh, updates = [], []
    for row in rows[:window]:
        tracker.update(row)
    for first, row in enumerate(rows[window : window + UPDATES], 1):
        began = process_time()
        tracker.update(row)
        updates.append(process_time() - began)
        if first % COMPARE_EVERY == 0:
            began = process_time()
            found = find_clusters(rows[first : first + window], **settings)
            afresh.append(process_time() - began)
            kept = {(c.streams, max(c.start - first, 0), c.end - first) for c in tracker.clusters}
            assert kept and kept == {(c.streams, c.start, c.end) for c in found}, f"window {first} differs"
    return 1e3 * np.mean(afresh), 1e3 * np.mean(updates)


def experiments(workloads, seed):
    """For each panel its title, its axis's name and values, and both times at each."""

    def synthetic(streams, window):
        with patch.object(workloads, "TICKS", window + UPDATES):
            values = workloads.planted(streams)(np.random.default_rng(seed))
        return measure(values, window, alpha=0, min_streams=streams * 6 // 1000, min_ticks=5)

    stocks, _ = workloads.load("stocks", seed)
    yield "Synthetic, 5,000 streams", "window", WINDOWS, [synthetic(5_000, window) for window in WINDOWS]
    yield "Synthetic, window 100", "streams", STREAMS, [synthetic(streams, 100) for streams in STREAMS]
    times = [measure(stocks, 100, alpha=alpha, min_streams=5, min_ticks=5) for alpha in ALPHAS]
    yield "Stocks, window 100", "alpha", ALPHAS, times


def plot(results, path):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "comove", "font.size": 9})
    figure, panels = plt.subplots(1, 3, figsize=(9, 3.1), sharey=True, layout="constrained")
    for panel, (title, name, steps, times) in zip(panels, results, strict=True):
        afresh, updates = zip(*times, strict=True)
        panel.plot(steps, afresh, "s-", color="#d55e00", label="CI: the whole window afresh")
        panel.plot(steps, updates, "o-", color="#0072b2", label="CM-UPALL: one update")
        panel.set(title=title, xlabel=name, xscale="linear" if name == "alpha" else "log", yscale="log")
        panel.set_xticks(steps, [f"{step:,}" for step in steps])
        panel.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        for axis in panel.xaxis, panel.yaxis:
            axis.set_minor_locator(NullLocator())
        panel.grid(axis="y", color="#dddddd")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("milliseconds")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "paper.svg")
    args = parser.parse_args()
    sys.path.insert(0, args.tools)
    import workloads

    results = list(experiments(workloads, args.seed))
    print("| Data | Setting | CI, ms | CM-UPALL, ms |\n|---|---|--:|--:|")
    for title, name, steps, times in results:
        for step, (afresh, update) in zip(steps, times, strict=True):
            print(f"| {title} | {name} {step:,} | {afresh:.1f} | {update:.3f} |")
    plot(results, args.out)


if __name__ == "__main__":
    main()
