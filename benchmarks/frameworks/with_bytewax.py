"""Bytewax, with no recovery: python with_bytewax.py HOSTS TOPIC READINGS decode|collect"""

import sys
from collections import defaultdict

import orjson
from bytewax import operators as op
from bytewax.connectors.kafka import KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSink, run_main
from meter import Meter

address, topic, readings, job = sys.argv[1:]
meter = Meter(int(readings))
STREAMS = 30_000


def decode(records):
    return [orjson.loads(record.value) for record in records]


def only_count(messages):
    meter.count(len(messages))
    return ()


class Slices(op.StatefulBatchLogic):
    """It is told how many streams there are, and so needs no watermark."""

    def __init__(self, _):
        self.open = defaultdict(dict)

    def on_batch(self, messages):
        for message in messages:
            self.open[message["ts"]][message["stream"]] = message["value"]
        meter.count(len(messages))
        return [
            len(self.open.pop(ts)) for ts in list(self.open) if len(self.open[ts]) == STREAMS
        ], self.RETAIN

    def snapshot(self):
        return None


flow = Dataflow("bench")
source = KafkaSource([address], [topic], batch_size=2000, add_config={"fetch.queue.backoff.ms": "5"})
messages = op.flat_map_batch("decode", op.input("in", flow, source), decode)
if job == "collect":
    results = op.stateful_batch(
        "slices", op.key_on("group", messages, lambda message: message["group"]), Slices
    )
else:
    results = op.flat_map_batch("count", messages, only_count)
op.output("out", results, TestingSink([]))
run_main(flow)
