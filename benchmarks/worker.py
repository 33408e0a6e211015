"""Time the worker on a real broker, with default settings.

    python benchmarks/worker.py [MEASURE ...] [--bootstrap-servers HOSTS]

Without a broker's address, one is started as for the tests. Each measure prints its own lines.
"""

import argparse
import signal
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer, TopicPartition

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import comove
from support.brokers import LocalKafka
from support.deployment import Deployment
from support.waiting import wait_until

START = 1_767_225_600_000
PARTITIONS = 6


@contextmanager
def deployment(address, **cluster):
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(address, Path(folder))) as site:
        ours = {key: site.settings[key] for key in ("name", "input__topics", "kafka__bootstrap_servers")}
        rules = {"alpha": 0, "min_streams": 5, "min_ticks": 3} | cluster
        site.settings = ours | {f"cluster__{key}": value for key, value in rules.items()}
        site.create(partitions=PARTITIONS)
        site.producer = Producer(site.client | {"linger.ms": 20, "queue.buffering.max.messages": 10**7})
        yield site
        site.close()
        topics = [topic for topic in site.admin.list_topics().topics if topic.startswith(site.name)]
        for deleted in site.admin.delete_topics(topics).values():
            deleted.result()


def send_ticks(site, ticks, streams, per_message=1, block=None, grouped=False):
    """Noise, in which the first six streams of each block move together. Each block may be a group."""
    names, block = [f"s{n}" for n in range(streams)], block or streams
    groups = [f"g{n // block * grouped}" for n in range(streams)]
    for tick in ticks:
        values = np.random.default_rng(tick).integers(0, 1000, (streams // block, block))
        values[:, :6] = values[:, :1]
        values = (values + 1000 * np.arange(len(values))[:, None]).ravel().tolist()
        for number, at in enumerate(range(0, streams, per_message)):
            message = {"group": groups[at], "ts": START + 1000 * tick}
            if per_message == 1:
                message |= {"stream": names[at], "value": values[at]}
            else:
                message["values"] = dict(
                    zip(*(c[at : at + per_message] for c in (names, values)), strict=True)
                )
            site.producer.produce(site.input, orjson.dumps(message), names[at], number % PARTITIONS)
        site.producer.poll(0)
    site.producer.flush()


def processor_seconds(worker):
    return worker.metric("process_cpu_seconds_total")


def peak_megabytes(worker):
    status = Path(f"/proc/{worker.popen.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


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


def backlog_rate(address, label, ticks, streams, **shape):
    """From the worker's finding the topics to the commit of the last tick that the backlog itself closes."""
    with deployment(address) as site:
        send_ticks(site, range(ticks), streams, **shape)
        bare = bare_loop(site, readings := ticks * streams)
        deltas = (ticks - 5) * streams // shape.get("block", streams)
        worker = site.start()
        wait_until(lambda: "reading " in worker.log)
        began, spent = time.perf_counter(), processor_seconds(worker)
        wait_until(lambda: worker.metric("comove_deltas_total") >= deltas, 600, every=0.1)
        rate = readings / (time.perf_counter() - began)
        cost = (processor_seconds(worker) - spent) / readings
        print(
            f"{label}: {rate / 1e6:.2f} M readings/s, {rate / bare:.0%} of the bare {bare / 1e6:.2f} M; "
            f"{cost * 1e9:,.0f} ns of processor a reading; {peak_megabytes(worker):.0f} MB"
        )
        return rate


def throughput(address):
    backlog_rate(address, "one reading a message", 300, 30_000)
    backlog_rate(address, "1,000 readings a message", 1000, 30_000, per_message=1000)


def groups(address):
    """The same readings and clusters, in one group and in many."""
    one = backlog_rate(address, "one group of 100,000", 100, 100_000, block=20)
    many = backlog_rate(address, "5,000 groups of 20", 100, 100_000, block=20, grouped=True)
    print(f"many groups run at {many / one:.0%} of the rate of one")


def latency(address):
    """From a tick's readings being stored, which lets an earlier tick close, to that one's delta."""
    for streams in 200, 30_000:
        with deployment(address) as site:
            worker, waits = site.start().ready(), []
            with comove.subscribe(address, site.name) as deltas:
                for tick in range(110):
                    send_ticks(site, [tick], streams)
                    sent = time.perf_counter()
                    while tick >= 5 and deltas.poll(30).ts < START + 1000 * (tick - 3):
                        pass
                    waits.append(1000 * (time.perf_counter() - sent))
                    time.sleep(0.2)
            time.sleep(8)
            spent = processor_seconds(worker)
            time.sleep(10)
            idle = (processor_seconds(worker) - spent) / 10
            median, tail = np.percentile(waits[10:], [50, 99])
            print(
                f"{streams:,} streams: median {median:.0f} ms, 99% {tail:.0f} ms; idle, {idle:.1%} of a core"
            )


def failover(address):
    """One group of 30,000 streams, window 100. Two workers run, and the group's owner is stopped."""
    with deployment(address) as site:
        ticks = iter(range(10**6))
        workers = [site.start().ready()]
        send_ticks(site, [next(ticks) for _ in range(500)], 30_000, per_message=1000)
        wait_until(lambda: workers[0].metric("comove_deltas_total") >= 495)
        for how in signal.SIGTERM, signal.SIGKILL:
            workers.append(site.start().ready())
            wait_until(lambda: sorted(worker.metric("comove_groups") for worker in workers) == [0, 1])
            wait_until(lambda: [worker.ready().metric("comove_shards") for worker in workers] == [3, 3])
            send_ticks(site, [next(ticks) for _ in range(90)], 30_000, per_message=1000)
            time.sleep(2)
            owner = workers.pop([worker.metric("comove_groups") for worker in workers].index(1))
            memory, (heir,) = peak_megabytes(owner), workers
            told, restoring = heir.metric("comove_deltas_total"), heir.metric("comove_restore_seconds_sum")
            began = time.perf_counter()
            owner.popen.send_signal(how)
            while heir.metric("comove_deltas_total") == told:
                send_ticks(site, [next(ticks)], 30_000, per_message=1000)
                time.sleep(0.2)
            restoring = heir.metric("comove_restore_seconds_sum") - restoring
            print(
                f"{how.name}: the next delta after {time.perf_counter() - began:.1f} s; its three shards' "
                f"restores add up to {restoring:.2f} s; the owner had used {memory:.0f} MB"
            )


def backlog(address):
    for ticks in 170, 1700:
        with deployment(address) as site:
            uneven_backlog(site, ticks)


def uneven_backlog(site, ticks):
    """Two workers, one of which is frozen for most of the time. The other reads ahead of it."""
    send_ticks(site, range(ticks), 30_000, per_message=100)
    workers, began = [site.start(), site.start()], time.perf_counter()
    slow = workers[1].popen
    wait_until(lambda: all(worker.metric("comove_shards") for worker in workers))
    while not site.records("deltas") or orjson.loads(site.records("deltas")[-1].value())["seq"] < ticks - 3:
        for how, seconds in (signal.SIGSTOP, 4), (signal.SIGCONT, 1.5):
            slow.send_signal(how)
            time.sleep(seconds)
    peaks = " and ".join(f"{peak_megabytes(worker):.0f} MB" for worker in workers)
    late = len(site.dead_letters())
    print(
        f"{ticks * 0.03:.0f} M readings in {time.perf_counter() - began:.0f} s, {late} late; peaks of {peaks}"
    )


def churn(address):
    """A million ticks of 20 streams, one of which is replaced by a new name every five ticks."""
    with deployment(address) as site:
        worker, sizes = site.start().ready(), []
        for first in range(0, 10**6, 10**4):
            for tick in range(first, first + 10**4):
                values = {f"pod-{n}": n // 10 for n in range(tick // 5, tick // 5 + 20)}
                message = orjson.dumps({"ts": START + 1000 * tick, "values": values})
                site.producer.produce(site.input, message, partition=tick % PARTITIONS)
            site.producer.flush()
            wait_until(lambda first=first: worker.metric("comove_ticks_total") >= first)
            sizes.append(worker.metric("process_resident_memory_bytes") / 2**20)
        print("MB after 10%, 20% ... of a million ticks:", *(f"{size:.0f}" for size in sizes[9::10]))


MEASURES = {measure.__name__: measure for measure in (throughput, groups, latency, failover, backlog, churn)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    parser.add_argument("--bootstrap-servers")
    args = parser.parse_args()
    with ExitStack() as stack:
        address = args.bootstrap_servers
        if not address:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            address = stack.enter_context(LocalKafka(folder)).address
        for name in args.measures or MEASURES:
            MEASURES[name](address)


if __name__ == "__main__":
    main()
