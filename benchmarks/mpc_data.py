"""Data for the MPC and alert benchmarks: labelled fleets from a given folder, and more kinds of fault."""

import argparse
import importlib.util
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

REAL_FLEETS = ("traffic", "cpu", "vms-long", "stocks")
MORE_FAULTS = ("oscillation", "gain_change", "inversion", "saturation", "crossed_wires", "sag")
VMS_TICK = 300  # seconds between the readings of vms-long


def parse_arguments(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=Path, help="the folder with tools/fleets.py and data/")
    parser.add_argument("--seed", type=int, default=2000, help="first seed; those under 2000 were tuned on")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    arguments = parser.parse_args()
    print(f"first seed {arguments.seed}, OMP_NUM_THREADS={os.environ.get('OMP_NUM_THREADS', 'unset')}")
    return arguments


@cache
def load_module(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def generators(shared):
    return load_module(shared / "tools" / "fleets.py")


@cache
def real_fleet(shared, name):
    """Streams x ticks, NaN where a reading is missing."""
    table = pd.read_csv(shared / "data" / f"{name}.csv.gz")
    if "stream" not in table:
        return table.iloc[:, 1:].to_numpy(dtype=float).T.copy()
    table["tick"] = (table["ts"] - table["ts"].min()) // VMS_TICK
    wide = table.pivot_table(index="stream", columns="tick", values="value", aggfunc="last")
    return wide.reindex(columns=range(table["tick"].max() + 1)).to_numpy(dtype=float)


def real_window(shared, name, ticks, seed):
    x = real_fleet(shared, name)
    start = np.random.default_rng(seed).integers(x.shape[1] - ticks + 1)
    return x[:, start : start + ticks].copy()


def inject_more(x, *, share=0.03, seed=0):
    """Like fleets.inject, with MORE_FAULTS: the copy, and per stream an index into them or -1."""
    rng = np.random.default_rng([seed, 1])
    out, kinds = x.copy(), np.full(len(x), -1)
    usable = np.flatnonzero(~np.isnan(x).any(axis=1) & (np.ptp(x, axis=1) > 0))
    for number, i in enumerate(rng.permutation(usable)[: int(np.ceil(share * len(x)))]):
        kinds[i] = (seed + number) % len(MORE_FAULTS)
        span = round(x.shape[1] * rng.uniform(0.15, 0.4))
        out[i, -span:] = _damaged(MORE_FAULTS[kinds[i]], x[i], x[rng.choice(usable)], span, rng)
    return out, kinds


def _damaged(kind, row, other, span, rng):
    last, mean, spread = row[-span:], row.mean(), row.std()
    match kind:
        case "oscillation":
            return last + spread * np.sin(2 * np.pi * np.arange(span) / rng.uniform(4, 12))
        case "gain_change":
            return mean + 2.5 * (last - mean)
        case "inversion":
            return 2 * mean - last
        case "saturation":
            return np.minimum(last, np.quantile(last, 0.4))
        case "crossed_wires":
            return mean + spread * (other[-span:] - other.mean()) / other.std()
        case "sag":
            return last - 2.5 * spread * (np.arange(span) < span // 2)
