"""MPC's clustering, outlier ranking and speed, with default settings, beside stock peers.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/mpc.py SHARED
"""

import copy
import time
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from sklearn.metrics import adjusted_rand_score, average_precision_score

from comove.mpc.estimator import MPC
from mpc_data import REAL_FLEETS, generators, inject_more, parse_arguments, real_window
from mpc_peers import CLUSTERERS, DETECTORS, bic_sweep, diagonal_mixture, views

REAL_TICKS = 128  # as in fleets.fleet
SLIDE = 10  # ticks between a fit and the warm one after it


def report(title, results):
    """Print MPC's mean beside the best peer's, and return the means."""
    means = {name: np.mean(values) for name, values in results.items()}
    peer = max((name for name in means if name != "MPC"), key=means.get)
    print(f"{title:44} MPC {means['MPC']:.3f}   best peer {means[peer]:.3f} ({peer})", flush=True)
    return means


def report_mean(title, rows):
    """The mean over data sets, each peer keeping its best input for each set."""
    best = defaultdict(list)
    for means in rows:
        for method in ("MPC", *DETECTORS):
            best[method].append(max(value for name, value in means.items() if name.startswith(method)))
    report(title, best)
    return best


def clustering(shared, seed):
    fleets = generators(shared)
    cases = {
        "axis_aligned": (fleets.axis_aligned, 10),
        "oriented": (fleets.oriented, 10),
        "fleet": (fleets.fleet, 10),
        "fleet(tail=3)": (partial(fleets.fleet, tail=3), 10),
        "fleet, 50 x 30": (partial(fleets.fleet, 50, 30), 50),
    }
    for title, (make, repeats) in cases.items():
        results = defaultdict(list)
        for x, truth in (make(seed=seed + repeat) for repeat in range(repeats)):
            results["MPC"].append(adjusted_rand_score(truth, MPC().fit_predict(x)))
            for view, matrix in views(x).items():
                for name, cluster in CLUSTERERS.items():
                    labels = cluster(matrix, truth.max() + 1)
                    results[f"{name}, {view}"].append(adjusted_rand_score(truth, labels))
        report(f"ARI, {title}", results)


def all_scores(x):
    scores = {"MPC": MPC().fit(x).outlier_scores_}
    for view, matrix in views(x).items():
        scores |= {f"{name}, {view}": detect(matrix) for name, detect in DETECTORS.items()}
    return scores


def precisions(fleets, make, seeds):
    """Average precision by set of faults and by method."""
    results = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        x = make(seed)
        damaged, kinds = fleets.inject(x, seed=seed)
        moving = kinds != fleets.FAULTS.index("stuck")
        for name, scores in all_scores(damaged).items():
            results["six faults"][name].append(average_precision_score(kinds >= 0, scores))
            results["without stuck"][name].append(average_precision_score(kinds[moving] >= 0, scores[moving]))
        damaged, kinds = inject_more(x, seed=seed)
        for name, scores in all_scores(damaged).items():
            results["six other faults"][name].append(average_precision_score(kinds >= 0, scores))
    return results


def ranking(shared, seed):
    fleets, seeds = generators(shared), range(seed, seed + 8)
    makers = {
        "fleet": lambda seed: fleets.fleet(seed=seed)[0],
        "fleet(tail=3)": lambda seed: fleets.fleet(tail=3, seed=seed)[0],
    } | {name: partial(real_window, shared, name, REAL_TICKS) for name in REAL_FLEETS}
    real = defaultdict(list)
    for title, make in makers.items():
        for faults, results in precisions(fleets, make, seeds).items():
            means = report(f"AP, {title}, {faults}", results)
            if title in REAL_FLEETS:
                real[faults].append(means)
    for faults, rows in real.items():
        report_mean(f"AP, real fleets, {faults}", rows)


def labelled(shared, seed):
    rows = []
    for path in sorted((shared / "data" / "labelled").glob("outliers-*.npz")):
        data = np.load(path)
        order = np.random.default_rng(seed).permutation(len(data["y"]))
        x = np.ascontiguousarray(data["X"][order], dtype=float)
        results = {name: [average_precision_score(data["y"][order], s)] for name, s in all_scores(x).items()}
        rows.append(report(f"AP, {path.stem}", results))
    best = report_mean("AP, labelled sets", rows)
    raw = np.mean([means["IsolationForest, raw"] for means in rows])
    print(f"IsolationForest: {raw:.3f} on raw input, {np.mean(best['IsolationForest']):.3f} on its best")


def cpu_seconds(work, repeats):
    """The median time of `work(repeat)`."""
    times = []
    for repeat in range(repeats):
        start = time.process_time()
        work(repeat)
        times.append(time.process_time() - start)
    return np.median(times)


def time_fits(x, repeats):
    """Seconds for a cold fit, and for a warm one after the window has slid.

    GaussianMixture is timed on whichever input it is fastest with, and its preparation is not counted.
    """
    first, second = x[:, :-SLIDE].copy(), x[:, SLIDE:].copy()
    ours = MPC(warm_start=True).fit(first)
    inputs = list(zip(views(first).values(), views(second).values(), strict=True))

    def cold(work, matrix):
        return cpu_seconds(lambda _: work(matrix), repeats)

    def warm(model, matrix, result):
        models = [copy.deepcopy(model) for _ in range(3 * repeats)]
        return cpu_seconds(lambda repeat: getattr(models[repeat].fit(matrix), result), len(models))

    def theirs(matrix):
        return diagonal_mixture(ours.n_clusters_, warm_start=True).fit(matrix)

    return {
        "cold": (
            min(cold(bic_sweep, before) for before, _ in inputs),
            cold(lambda matrix: MPC().fit(matrix), first),
            cold(lambda matrix: MPC().fit(matrix).outlier_scores_, first),
        ),
        "warm": (
            min(warm(theirs(before), after, "means_") for before, after in inputs),
            warm(ours, second, "labels_"),
            warm(ours, second, "outlier_scores_"),
        ),
    }


def speed(shared, seed):
    for streams, ticks, fleets, repeats in ((1000, 128, 5, 3), (30000, 256, 1, 1)):
        made = (generators(shared).fleet(streams, ticks + SLIDE, seed=seed + i)[0] for i in range(fleets))
        runs = [time_fits(x, repeats) for x in made]
        for start in ("cold", "warm"):
            theirs, fit, scored = 1000 * np.mean([run[start] for run in runs], axis=0)
            print(
                f"{start} fit, {streams} x {ticks}: GaussianMixture {theirs:.1f} ms, MPC {fit:.1f} ms "
                f"({theirs / fit:.1f}x), with outlier scores {scored:.1f} ms ({theirs / scored:.1f}x)",
                flush=True,
            )


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (clustering, ranking, labelled, speed)}
    arguments = parse_arguments(__doc__, PARTS)
    warnings.filterwarnings("ignore", module="sklearn|pyod|scipy")
    for part in arguments.only:
        PARTS[part](arguments.shared, arguments.seed)
