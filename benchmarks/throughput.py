"""Time workers on a backlog, beside a bare loop, Bytewax and Quix Streams. The deltas must be right."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import orjson
from confluent_kafka import Consumer, Producer, TopicPartition

import comove
from sites import (
    PARTITIONS,
    START,
    WAITS,
    deployment,
    noise,
    peak_megabytes,
    processor_seconds,
    run,
    send,
    wait_until,
)

LEFT_OPEN = 3  # the last ticks, which wait for `grace`
NOISE_RULES = {"alpha": 0, "min_streams": 5, "min_ticks": 3}
MAPPING = {
    "input__group": "site",
    "input__stream": "device.rack,device.id",
    "input__time": "at",
    "input__value": "data.heat",
    "input__where__site": "g*",
}
FRAMEWORKS = {
    "Bytewax": Path(__file__).absolute().with_name("frameworks") / "with_bytewax.py",
    "Quix Streams": Path(__file__).absolute().with_name("frameworks") / "with_quix.py",
}


class Input(NamedTuple):
    table: np.ndarray  # a row is a tick
    rules: dict
    per_message: int = 1
    group_size: int | None = None
    mapped: bool = False

    def deltas(self):
        """Those of the first group, as bytes; and how many all groups have."""
        rows = self.table[:-LEFT_OPEN, : self.group_size]
        names = [f"r1/s{n}" if self.mapped else f"s{n}" for n in range(rows.shape[1])]
        tracker = comove.Tracker(group="g0", **self.rules)
        slices = (
            (dict(zip(names, row, strict=True)), START + 1000 * t) for t, row in enumerate(rows.tolist())
        )
        first = [msgspec.json.encode(delta) for each in slices for delta in tracker.update(*each)]
        return first, len(first) * self.table.shape[1] // rows.shape[1]


def nested(message):
    device, data = {"rack": "r1", "id": message["stream"]}, {"heat": message["value"]}
    return orjson.dumps({"site": message["group"], "device": device, "at": message["ts"], "data": data})


def heartbeats(args, rounds=1, per_message=1):
    """`ecg-0-30-3`, or else noise of its size."""
    if args.tools:
        sys.path.insert(0, args.tools)
        import workloads

        values, params = workloads.load("ecg-0-30-3", args.seed)
        table, rules = values.T.astype(int), params._asdict()
    else:
        table, rules = np.array([noise(tick, 30_000) for tick in range(200)]), NOISE_RULES
    return Input(np.tile(table, (rounds, 1)), rules, per_message)


@contextmanager
def timed(args, given, workers=1):
    """The backlog is one transaction, so it becomes readable at one moment, when the workers are ready.

    Yields the deployment, the readings a second, and each worker's processor seconds.
    """
    expected, count = given.deltas()
    with deployment(args.address, **given.rules) as site:
        patient = {"transactional.id": site.name, "transaction.timeout.ms": 900_000}
        producer = Producer(site.client | patient | {"linger.ms": 20, "queue.buffering.max.messages": 10**7})
        producer.init_transactions()
        producer.begin_transaction()
        write, mapping = (nested, MAPPING) if given.mapped else (orjson.dumps, {})
        send(producer, site.input, enumerate(given.table), given.per_message, given.group_size, write)
        started = [site.start(**mapping, **WAITS) for _ in range(workers)]
        wait_until(lambda: all(worker.ready().metric("comove_shards") for worker in started))
        time.sleep(3 * workers)  # for the input's partitions to be shared out too
        before = np.array(list(map(processor_seconds, started)))
        producer.commit_transaction()
        began, ended = time.time(), last_commit(site, count)
        spent = np.array(list(map(processor_seconds, started))) - before
        wait_until(lambda: len(site.by_key("deltas")["g0"]) >= len(expected))
        assert site.by_key("deltas")["g0"][: len(expected)] == expected and not site.dead_letters()
        yield site, given.table.size / (ended - began), spent


def last_commit(site, deltas):
    """When a `read_committed` consumer has been given that many."""
    consumer = Consumer(site.client | {"group.id": "timer", "fetch.queue.backoff.ms": 5})
    consumer.assign([TopicPartition(f"{site.name}.deltas", partition, 0) for partition in range(PARTITIONS)])
    while deltas > 0:
        deltas -= len(consumer.consume(min(deltas, 10_000), 0.1))
    ended = time.time()
    consumer.close()
    return ended


def bare_loop(site, readings):
    """The yardstick: only consume, and make arrays with orjson and a name lookup."""
    consumer = Consumer(site.client | {"group.id": "bare", "fetch.queue.backoff.ms": 5})
    consumer.offsets_for_times([TopicPartition(site.input, 0, 0)])
    consumer.assign([TopicPartition(site.input, partition, 0) for partition in range(PARTITIONS)])
    numbers, count, began = defaultdict(lambda: len(numbers)), 0, time.perf_counter()
    while count < readings:
        streams, times, values = [], [], []
        for record in consumer.consume(2000, 0.01):
            message = orjson.loads(record.value())
            times.append(message["ts"])
            if "values" in message:
                streams += map(numbers.__getitem__, message["values"])
                values += message["values"].values()
            else:
                streams.append(numbers[message["stream"]])
                values.append(message["value"])
        count += len([np.array(streams), np.array(times), np.array(values, float)][0])
    seconds = time.perf_counter() - began
    consumer.close()
    return readings / seconds


def show(label, rate, bare, more="| |"):
    print(f"| {label} | {rate / 1e6:.3f} | {rate / bare:.0%} {more} |", flush=True)


def beside_the_bare_loop(args, label, given, frameworks=None):
    with timed(args, given) as (site, rate, (spent,)):
        memory = peak_megabytes(site.processes[0])
        site.close()
        bare = np.mean([bare_loop(site, given.table.size) for _ in range(2)])
        show(f"comove, {label}", rate, bare, f"| {spent / given.table.size * 1e6:.2f} µs | {memory:.0f} MB")
        show("the bare loop", bare, bare)
        for name, script in FRAMEWORKS.items() if frameworks else ():
            for job, words in ("decode", "only decoding"), ("collect", "collecting slices"):
                command = [
                    Path(frameworks).absolute(),
                    script,
                    args.address,
                    site.input,
                    str(given.table.size),
                    job,
                ]
                with tempfile.TemporaryDirectory() as folder:
                    show(
                        f"{name}, {words}",
                        float(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)),
                        bare,
                    )
    return rate


def single(args):
    beside_the_bare_loop(args, "one reading a message", heartbeats(args), args.frameworks)


def batched(args):
    beside_the_bare_loop(args, "1,000 readings a message", heartbeats(args, 5, 1000))


def groups(args):
    """The same readings and clusters, in one group and in many."""
    table = np.array([noise(tick, 100_000, 20) for tick in range(60)])
    shares = []
    for _ in range(args.rounds):
        one = beside_the_bare_loop(args, "one group of 100,000", Input(table, NOISE_RULES))
        many = beside_the_bare_loop(args, "5,000 groups of 20", Input(table, NOISE_RULES, group_size=20))
        shares.append(f"{many / one:.0%}")
    print(f"many groups run at {', '.join(shares)} of the rate of one")


def mapped(args):
    """The same readings in comove's own messages, and nested, with a filter and a name of two fields."""
    rates = []
    for is_mapped in False, True:
        with timed(args, heartbeats(args)._replace(mapped=is_mapped)) as (_, rate, _):
            rates.append(rate)
    print(f"mapped JSON runs at {rates[1] / rates[0]:.0%} of the rate of comove's own")


def four(args):
    given = heartbeats(args)
    with timed(args, given) as (_, _, (alone,)):
        pass
    with timed(args, given, workers=4) as (site, _, spent):
        decoded = np.array([worker.metric("comove_input_records_total") for worker in site.processes])
        is_owner = np.array([worker.metric("comove_groups") > 0 for worker in site.processes])
    for_decoding = spent[~is_owner].sum() / decoded[~is_owner].sum()
    for_owning = (spent[is_owner].sum() - for_decoding * decoded[is_owner].sum()) / given.table.size
    print(
        f"four workers take {spent.sum() / alone:.2f} times the processor time of one: "
        f"{for_decoding * 1e6:.2f} µs to decode a reading, and {for_owning * 1e6:.2f} µs to own it"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", help="a folder with workloads.py; without it the input is noise")
    parser.add_argument(
        "--frameworks", metavar="PYTHON", help="that has frameworks/requirements.txt installed"
    )
    parser.add_argument("--rounds", type=int, default=3, help="of the measure `groups`")
    parser.add_argument("--seed", type=int, default=0)
    print("| | Million readings a second | Of the bare loop | Processor time a reading | Peak memory |")
    print("|---|--:|--:|--:|--:|")
    run([single, batched, groups, mapped, four], parser)
