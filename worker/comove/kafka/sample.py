"""A look at the latest input."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from threading import Event

from confluent_kafka import Message

from comove.errors import InputError
from comove.kafka.broker import Broker
from comove.kafka.clients import Clients
from comove.kafka.errors import explained
from comove.kafka.reader import Reader, offset_of, record_time
from comove.pipeline.decode import decode
from comove.pipeline.readings import Readings
from comove.settings import Settings

_PROBE = 20  # records, to learn how many readings one holds


def sample(settings: Settings, readings: int) -> Iterator[Readings]:
    """About this many of the latest readings: a batch for each partition, in the order sent.

    Each partition gives the same share of what it holds, which is about the same stretch of time.
    """
    clients, group = Clients(settings.kafka), f"{settings.name}.sample"
    broker, reader = Broker(clients, group), Reader(clients, group, Event())
    with explained(settings.kafka), closing(broker), closing(reader):
        sources = broker.sources(settings.input.topics)
        starts, ends = broker.starts(sources), reader.committed_ends(sources)
        sizes = {source: ends[source] - starts[source] for source in sources if ends[source] > starts[source]}
        if not sizes:
            raise InputError(f"there are no records in {', '.join(settings.input.topics)}")

        def latest(source: tuple[str, int], count: int) -> Readings:
            with closing(reader.scan(*source, ends[source] - count, ends[source])) as found:
                records = [record for record in islice(found, count) if offset_of(record) < ends[source]]
            return decode(list(map(Message.value, records)), partial(record_time, records)).readings

        largest = max(sizes, key=sizes.__getitem__)
        probed = min(_PROBE, sizes[largest])
        share = readings / max(1, len(latest(largest, probed)) / probed) / sum(sizes.values())
        for source, size in sizes.items():
            yield latest(source, min(size, int(share * size) + 1))
