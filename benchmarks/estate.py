"""Time a worker and a sidecar on agents' formats, through a real broker, beside a bare loop and Bytewax.

The unit is the processor time of a loop that consumes the estate's JSON and calls `orjson.loads` on each
message. Line protocol is measured in the unit of Telegraf's JSON.
"""

import argparse
import gc
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer, TopicPartition

from sites import PARTITIONS, deployment, peak_megabytes, run, wait_until

BYTEWAX = Path(__file__).absolute().with_name("frameworks") / "estate_with_bytewax.py"
SETTINGS = """
[align]
tick = "10s"
grace = "2s"

[cluster]
alpha = 0.02
compare = "change"
scale = 10

[groups."disk*".align]
tick = "1m"
"""
QUIET_S, QUIET_SHARE = 0.4, 0.06  # processes that use under this share of a core for so long may be done
OPEN_SHARE = 0.1  # of the readings, at most, may still wait for their ticks to close when the time is taken


class Estate:
    """Its messages in one format, keyed by host. Those of `lead_in_hours` come first and are not timed."""

    def __init__(self, args, form, lead_in_hours=0.0):
        tool = generator(args.tools)
        made = tool.estate(args.hosts, lead_in_hours + args.hours, per_service=20, seed=args.seed)
        timed_from = round(lead_in_hours * 3600 / tool.STEP)
        by_tick = sum(np.isfinite(values).sum(axis=0) for values in made.series.values())
        self.all_readings, self.readings = int(by_tick.sum()), int(by_tick[timed_from:].sum())
        self.form, self._lead_in, self._timed = form, [], []
        for point in tool.points(made):
            is_timed = not timed_from or self._timed or point.ts >= tool.START + tool.STEP * timed_from
            part = self._timed if is_timed else self._lead_in
            part += ((message, point.host.host) for message in tool.FORMATS[form](point))

    def send(self, site, after_lead_in=lambda: None):
        """Returns the producer, with the timed part in a transaction that is still open."""
        patient = {"transactional.id": site.name, "transaction.timeout.ms": 900_000}
        producer = Producer(site.client | patient | {"linger.ms": 20, "queue.buffering.max.messages": 10**7})
        producer.init_transactions()

        def produce(messages):
            producer.begin_transaction()
            for number, (message, key) in enumerate(messages, 1):
                producer.produce(site.input, message, key)
                if number % 500_000 == 0:
                    producer.flush()
            producer.flush()

        if self._lead_in:
            produce(self._lead_in)
            producer.commit_transaction()
            after_lead_in()
        produce(self._timed)
        return producer


@cache
def generator(folder):
    """It is loaded by its path, as this file has the same name."""
    spec = spec_from_file_location("estate_generator", Path(folder) / "estate.py")
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def processor_seconds(process):
    """Read from outside, as asking for its metrics would cost it time."""
    user, system = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def caught_up(processes, readings):
    """The processor time of the worker and of the sidecar, once they have got through that many readings."""
    worker, sidecar = processes
    while True:
        before = np.array(list(map(processor_seconds, processes)))
        time.sleep(QUIET_S)
        assert worker.running and sidecar.running, worker.log + sidecar.log
        if (
            sum(map(processor_seconds, processes)) - before.sum() < QUIET_SHARE * QUIET_S * len(processes)
            and worker.metric("comove_slice_values_total") >= (1 - OPEN_SHARE) * readings
            and worker.metric("comove_readings_total") == readings
            and not sidecar.metric("comove_input_lag_records")
        ):
            return before


@contextmanager
def backlog(args, estate):
    with deployment(args.address) as site:
        estate.send(site).commit_transaction()
        yield site


def bare_loop(args, estate):
    """Seconds for each reading: the better of two runs."""
    spent = []
    with backlog(args, estate) as site:
        for _ in range(2):
            consumer = Consumer(site.client | {"group.id": "bare", "fetch.queue.backoff.ms": 5})
            partitions = [TopicPartition(site.input, partition, 0) for partition in range(PARTITIONS)]
            ends = [consumer.get_watermark_offsets(partition)[1] for partition in partitions]
            left, began = sum(end - 1 for end in ends if end), time.process_time()  # each ends with a marker
            consumer.assign(partitions)
            while left:
                for record in (records := consumer.consume(min(left, 2000), 0.1)):
                    orjson.loads(record.value())
                left -= len(records)
            spent.append(time.process_time() - began)
            consumer.close()
    return min(spent) / estate.readings


class Cost(NamedTuple):
    worker_s: float  # for each reading
    sidecar_s: float = 0.0
    remarks: str = ""


def timed(args, estate, grouping, settings):
    with deployment(args.address) as site:
        site.settings = {key: value for key, value in site.settings.items() if not key.startswith("cluster")}
        site.settings |= {"input__format": estate.form} | (
            {"input__group": f"name,tags.{grouping}"} if grouping else {}
        )
        (config := site.folder / "comove.toml").write_text(settings)
        processes = [site.start(command, "--config", config).ready() for command in ("run", "outliers")]
        wait_until(lambda: all(process.metric("comove_shards") == PARTITIONS for process in processes))
        producer = estate.send(site, lambda: caught_up(processes, estate.all_readings - estate.readings))
        before = np.array(list(map(processor_seconds, processes)))
        producer.commit_transaction()
        spent = caught_up(processes, estate.all_readings) - before
        assert not site.dead_letters()
        peaks = " and ".join(f"{peak_megabytes(process):.0f}" for process in processes)
        return Cost(
            *spent / estate.readings, f"{peaks} MB for {processes[0].metric('comove_groups'):,.0f} groups"
        )


def bytewax(args, estate, grouping):
    with backlog(args, estate) as site:
        given = [args.address, site.input, str(estate.readings), estate.form, *filter(None, [grouping])]
        command = [Path(args.frameworks).absolute(), BYTEWAX, *given]
        return Cost(1 / float(subprocess.check_output(command, cwd=site.folder, stderr=subprocess.DEVNULL)))


def compare(args, label, form, grouping=None):
    """Each round has its own bare loop, as a machine's speed varies. A row has the medians of its rounds."""
    estate, runs = Estate(args, form), {}
    as_json = Estate(args, "telegraf") if form == "influx" else estate
    if args.only != "format":
        runs["with settings"] = partial(timed, args, estate, grouping, SETTINGS)
    if args.only != "settings":
        runs["with only the format"] = partial(timed, args, Estate(args, form, args.settle), grouping, "")
    if args.frameworks:
        runs["Bytewax, only collecting slices"] = partial(bytewax, args, estate, grouping)
    gc.freeze()  # or the bare loop would pay for walking through all those messages
    units, costs = [], defaultdict(list)
    for _ in range(args.rounds):
        units.append(bare_loop(args, as_json))
        for words, measure in runs.items():
            costs[words].append(measure())
    for words, own in costs.items():
        worker_s, sidecar_s, remarks = zip(*own, strict=True)
        times = " | ".join(f"{np.median(each) * 1e6:.2f}" for each in (units, worker_s, sidecar_s))
        ratios = np.add(worker_s, sidecar_s) / units
        together = f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})"
        print(f"| {label}, {words} | {times} | {together} | {remarks[-1]} |", flush=True)


def telegraf(args):
    compare(args, "Telegraf JSON", "telegraf")


def influx(args):
    compare(args, "Line protocol", "influx")


def by_service(args):
    compare(args, "Line protocol by service", "influx", "service")


def prometheus(args):
    compare(args, "prometheus-kafka-adapter", "prometheus")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", required=True, help="a folder with the generator estate.py")
    parser.add_argument(
        "--frameworks", metavar="PYTHON", help="that has frameworks/requirements.txt installed"
    )
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--hours", type=float, default=0.3, help="that are timed")
    parser.add_argument(
        "--settle", type=float, default=0.5, help="hours before those, where only the format is set"
    )
    parser.add_argument("--only", choices=["settings", "format"], help="leave out the other kind of run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    print("| Input | Bare loop, µs a reading | Worker | Sidecar | Together, in bare loops | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|")
    run([telegraf, influx, by_service, prometheus], parser)
