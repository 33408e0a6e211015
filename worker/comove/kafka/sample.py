"""A look at the latest input."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from threading import Event

from confluent_kafka import Message

from comove.errors import InputError
from comove.kafka.broker import Broker, Partition
from comove.kafka.clients import Clients
from comove.kafka.decoding import input_decoder
from comove.kafka.errors import explained
from comove.kafka.reader import Reader, offset_of
from comove.payloads.batches import decode_all, size_of
from comove.payloads.guess import advice
from comove.payloads.records import Decoder
from comove.pipeline.readings import Decoded, Readings
from comove.settings import Settings

_PROBE = 200  # records, to learn how many readings one holds


class Latest:
    """The last records of each input partition."""

    def __init__(self, settings: Settings) -> None:
        clients, group = Clients(settings.kafka), f"{settings.name}.sample"
        self._reader = Reader(clients, group, Event())
        with closing(Broker(clients, group)) as broker:
            sources = broker.sources(settings.input.topics)
            starts, self._ends = broker.starts(sources), self._reader.committed_ends(sources)
        self.sizes = {s: self._ends[s] - starts[s] for s in sources if self._ends[s] > starts[s]}

    def records(self, source: Partition, count: int) -> list[Message]:
        end, count = self._ends[source], min(count, self.sizes[source])
        with closing(self._reader.scan(*source, end - count, end)) as found:
            return [record for record in islice(found, count) if offset_of(record) < end]

    def close(self) -> None:
        self._reader.close()


def decoded_records(decode: Decoder, records: list[Message]) -> Iterator[tuple[slice, Decoded]]:
    payloads = list(map(Message.value, records))
    return decode_all(decode, payloads, records, size_of(payloads))


def sample(settings: Settings, readings: int) -> Iterator[Readings]:
    """About this many of the latest readings, partition after partition, in the order sent.

    Each partition gives the same share of what it holds, which is about the same stretch of time.
    """
    decode = input_decoder(settings)
    with explained(settings.kafka), closing(Latest(settings)) as latest:
        if not (sizes := latest.sizes):
            raise InputError(f"there are no records in {', '.join(settings.input.topics)}")
        probe = latest.records(max(sizes, key=sizes.__getitem__), _PROBE)
        found = sum(len(decoded.readings) for _, decoded in decoded_records(decode, probe))
        if not found and (example := next(filter(Message.value, probe), None)) is not None:
            way_out = advice(example.value() or b"", example.key(), settings.input)
            raise InputError(f"the latest records hold no readings; {way_out}")
        share = readings / max(1, found / max(1, len(probe))) / sum(sizes.values())
        for source, size in sizes.items():
            for _, decoded in decoded_records(decode, latest.records(source, int(share * size) + 1)):
                yield decoded.readings
