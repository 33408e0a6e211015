"""Time the commands that need no broker, and `find_clusters`, on small and large generated input.

python benchmarks/commands.py
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import comove

RULES = {"alpha": 0.1, "min_streams": 5, "min_ticks": 6}
FLAGS = [f"--{key.replace('_', '-')}={value}" for key, value in RULES.items()]


def walks(ticks, streams):
    rng = np.random.default_rng(0)
    return np.round(rng.normal(0, 30, streams) + rng.normal(0, 0.3, (ticks, streams)).cumsum(axis=0), 2)


def write_long(table, path):
    names = pa.array([f"host-{n}" for n in range(table.shape[1])])
    schema = pa.schema({"stream": pa.string(), "ts": pa.int64(), "value": pa.float64()})
    with csv.CSVWriter(path, schema, write_options=csv.WriteOptions(quoting_style="none")) as writer:
        for tick, row in enumerate(table):
            writer.write(pa.table([names, np.full(len(row), 1_767_225_600 + tick), row], schema=schema))


def run(*arguments):
    """Seconds, and peak megabytes."""
    began = time.perf_counter()
    peak = 0
    with subprocess.Popen(
        [sys.executable, "-m", "comove", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) / 1024 if found else peak
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - began, peak


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "readings.csv"))
        print(f"--help: {run('--help')[0]:.2f} s")
        comove.find_clusters(walks(20, 200), **RULES)
        for ticks, streams in (20, 20), (400, 10_000), (4_000, 10_000):
            write_long(table := walks(ticks, streams), path)
            began = time.perf_counter()
            for _ in csv.open_csv(path, csv.ReadOptions(use_threads=False)):
                pass
            parsed = time.perf_counter()
            comove.find_clusters(table, **RULES)
            found = time.perf_counter()
            seconds, peak = run("replay", path, *FLAGS)
            peers, tune = run("peers", path, *FLAGS)[0], run("tune", path)[0]
            print(
                f"{ticks:,} x {streams:,}, {Path(path).stat().st_size / 1e6:,.0f} MB: replay {seconds:.1f} s "
                f"in {peak:.0f} MB; parse {parsed - began:.1f} s; find_clusters {found - parsed:.3f} s; "
                f"peers {peers:.1f} s; tune {tune:.1f} s"
            )


if __name__ == "__main__":
    main()
