"""Quix Streams, exactly once: python with_quix.py HOSTS TOPIC READINGS decode|collect"""

import sys

from meter import Meter
from quixstreams import Application

address, topic, readings, job = sys.argv[1:]
meter = Meter(int(readings))
app = Application(
    address,
    consumer_group=f"{topic}-quix-{job}",
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    consumer_extra_config={"fetch.queue.backoff.ms": 5},
    loglevel="ERROR",
)
messages = app.dataframe(app.topic(topic, timestamp_extractor=lambda message, *_: message["ts"]))
if job == "collect":
    # Each reading is taken twice, before and after the regrouping, and each time counts half.
    messages = (
        messages.update(lambda _: meter.count(0.5)).group_by("group").update(lambda _: meter.count(0.5))
    )
    messages.tumbling_window(1000, grace_ms=600_000).collect().final()
else:
    messages.update(lambda _: meter.count(1))
app.run()
