"""The load of a worker and a sidecar on many small groups that tick in real time, and what they store."""

import argparse
import time

import numpy as np
import orjson

from sites import PARTITIONS, WAITS, deployment, peak_megabytes, processor_seconds, run, wait_until

STREAMS, IN_CLUSTER = 20, 6  # of each group
TOPICS = "checkpoints", "slices", "monitors"


def slices(groups, seed):
    """Each group's streams follow its random walk, with noise. The first few have the same noise."""
    rng = np.random.default_rng(seed)
    walks = rng.uniform(100, 1000, (groups, 1))
    while True:
        walks += rng.normal(0, 1, walks.shape)
        noise = rng.normal(0, 0.5, (groups, STREAMS))
        noise[:, :IN_CLUSTER] = noise[:, :1]
        yield (walks + noise).round(2)


def send(site, ts_s, values):
    """One message for each group. Returns their bytes."""
    names, size = [f"s{n}" for n in range(STREAMS)], 0
    for group, row in enumerate(values.tolist()):
        message = orjson.dumps(
            {"group": f"g{group}", "ts": ts_s, "values": dict(zip(names, row, strict=True))}
        )
        site.producer.produce(site.input, message, f"g{group}")
        size += len(message)
    site.producer.flush()
    return size


def many_groups(args):
    with deployment(args.address) as site:
        processes = [site.start(command, **WAITS).ready() for command in ("run", "outliers")]
        wait_until(lambda: all(process.metric("comove_shards") == PARTITIONS for process in processes))
        first_s, sent = int(time.time()) + 1, 0
        spent = [list(map(processor_seconds, processes))]
        for second, values in zip(range(60 * args.minutes), slices(args.groups, args.seed), strict=False):
            time.sleep(max(0, first_s + second - time.time()))
            sent += send(site, first_s + second, values)
            if second % 60 == 59:
                spent.append(list(map(processor_seconds, processes)))
        assert processes[0].metric("comove_ticks_total") >= args.groups * (60 * args.minutes - 10)
        assert not site.dead_letters()
        for name, process, seconds in zip(
            ("worker", "sidecar"), processes, np.diff(spent, axis=0).T, strict=True
        ):
            shares = ", ".join(f"{each / 60:.0%}" for each in seconds)
            print(f"{name}: {shares} of a core, minute by minute; peak {peak_megabytes(process):.0f} MB")
        sizes = (f"{topic} {sum(map(len, site.records(topic))) / 1e6:.0f} MB" for topic in TOPICS)
        print(f"input {sent / 1e6:.0f} MB;", ", ".join(sizes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=5000)
    parser.add_argument("--minutes", type=int, default=6, help="a sidecar stores all its groups every five")
    parser.add_argument("--seed", type=int, default=0)
    run([many_groups], parser)
