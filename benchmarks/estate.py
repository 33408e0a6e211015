"""Time a worker and a sidecar on agents' formats, through a real broker, beside a bare loop and Bytewax.

The unit is the processor time of a loop that consumes the estate's JSON and calls `orjson.loads` on each
message. Line protocol is measured in the unit of Telegraf's JSON.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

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
    """`lead_in_hours` come first and are not timed."""

    def __init__(self, args, lead_in_hours=0.0):
        self._tool = tool = generator(args.tools)
        self._made = tool.estate(args.hosts, lead_in_hours + args.hours, per_service=20, seed=args.seed)
        self._timed_from = round(lead_in_hours * 3600 / tool.STEP)
        by_tick = sum(np.isfinite(values).sum(axis=0) for values in self._made.series.values())
        self.all_readings, self.readings = int(by_tick.sum()), int(by_tick[self._timed_from :].sum())

    def send(self, site, form, before_timed=lambda: None):
        """Keyed by host. Returns the producer, with the timed part in a transaction that is still open."""
        patient = {"transactional.id": site.name, "transaction.timeout.ms": 900_000}
        producer = Producer(site.client | patient | {"linger.ms": 20, "queue.buffering.max.messages": 10**7})
        producer.init_transactions()
        producer.begin_transaction()
        tool, is_timed = self._tool, not self._timed_from
        for point in tool.points(self._made):
            if not is_timed and point.ts >= tool.START + tool.STEP * self._timed_from:
                producer.commit_transaction()
                before_timed()
                producer.begin_transaction()
                is_timed = True
            for message in tool.FORMATS[form](point):
                producer.produce(site.input, message, point.host.host)
        producer.flush()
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
def backlog(args, estate, form):
    with deployment(args.address) as site:
        estate.send(site, form).commit_transaction()
        yield site


def bare_loop(args, form):
    """Seconds for each reading: the better of two runs."""
    estate, spent = Estate(args), []
    with backlog(args, estate, form) as site:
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


def timed(args, form, grouping, is_configured):
    """Seconds for each reading in the worker and in the sidecar, and their peak memory."""
    estate = Estate(args, 0 if is_configured else args.settle)
    with deployment(args.address) as site:
        site.settings = {key: value for key, value in site.settings.items() if not key.startswith("cluster")}
        site.settings |= {"input__format": form} | (
            {"input__group": f"name,tags.{grouping}"} if grouping else {}
        )
        (config := site.folder / "comove.toml").write_text(SETTINGS if is_configured else "")
        processes = [site.start(command, "--config", config).ready() for command in ("run", "outliers")]
        wait_until(lambda: all(process.metric("comove_shards") == PARTITIONS for process in processes))
        producer = estate.send(
            site, form, lambda: caught_up(processes, estate.all_readings - estate.readings)
        )
        before = np.array(list(map(processor_seconds, processes)))
        producer.commit_transaction()
        spent = caught_up(processes, estate.all_readings) - before
        assert not site.dead_letters()
        return (
            spent / estate.readings,
            list(map(peak_megabytes, processes)),
            processes[0].metric("comove_groups"),
        )


def bytewax(args, form, grouping):
    estate = Estate(args)
    with backlog(args, estate, form) as site:
        given = [args.address, site.input, str(estate.readings), form, *filter(None, [grouping])]
        command = [Path(args.frameworks).absolute(), BYTEWAX, *given]
        return 1 / float(subprocess.check_output(command, cwd=site.folder, stderr=subprocess.DEVNULL))


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def compare(args, label, form, grouping=None):
    unit = bare_loop(args, "prometheus" if form == "prometheus" else "telegraf")
    for is_configured, words in (True, "with settings"), (False, "with only the format"):
        if args.only in (None, "settings" if is_configured else "format"):
            spent, memory, groups = timed(args, form, grouping, is_configured)
            costs = " | ".join(f"{each * 1e6:.2f}" for each in (unit, *spent))
            peaks = " and ".join(f"{each:.0f}" for each in memory)
            show(f"{label}, {groups:,.0f} groups, {words}", costs, f"{spent.sum() / unit:.1f}", f"{peaks} MB")
    if args.frameworks:
        spent = bytewax(args, form, grouping)
        show(
            "Bytewax, only collecting slices",
            f"{unit * 1e6:.2f}",
            f"{spent * 1e6:.2f}",
            "",
            f"{spent / unit:.1f}",
            "",
        )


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
    parser.add_argument("--seed", type=int, default=0)
    print("| Input | Bare loop, µs a reading | Worker | Sidecar | Together, in bare loops | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|")
    run([telegraf, influx, by_service, prometheus], parser)
