"""Producers' formats and the limits, in a running worker. All is simulated."""

import json
from argparse import Namespace

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from comove.cli.admin import feed
from comove.errors import ConfigError
from comove.kafka.client.protocols import partition_for
from comove.kafka.preflight import Check
from support.fleets import START, TIMING, expected_deltas, fleet
from support.servers import Registry, serving

KINDS = {"group": "string", "ts": "long", "value": "double"}
AVRO = {
    "type": "record",
    "name": "R",
    "fields": [{"name": name, "type": kind} for name, kind in KINDS.items()],
}


@pytest.fixture
def world(simulate):
    return simulate(**TIMING)


def produce(world, messages, write):
    for message in messages:
        key = message["stream"].encode()
        world.kafka.append((world.input, partition_for(key, 3)), key, write(message))


def check_messages(world):
    return next(f for f in Check(world.config(), world.clients).findings() if f.subject == "messages")


def as_line(message):
    return '{group},host={stream} load={value},state="up" {ts}000000\n'.format(**message).encode()


def test_the_wrong_format_is_named_and_the_right_one_reads_all(world):
    produce(world, messages := fleet(30), as_line)
    checked = check_messages(world)
    assert not checked.is_fine and 'try format = "influx"' in checked.text
    wrong = world.start(name="wrong")
    world.wait_for(len(messages), lambda: world.metric("comove_dead_letters_total", reason="unreadable"))
    (told,) = [line for line in wrong.log.splitlines() if "most of the input" in line]
    assert "plant,host=s" in told and 'try format = "influx"' in told

    world.settings |= {"input__format": "influx", "input__stream": "tags.host", "input__value": "fields.load"}
    wrong.stop()
    world.send([None, b"disk,host=s0 used=1"])
    checked = check_messages(world)
    assert checked.is_fine and "24 stream(s) in 1 group(s)" in checked.text
    world.start()
    world.expect(expected_deltas(messages))
    skipped = [world.metric("comove_skipped_records_total", reason=why) for why in ("tombstone", "filtered")]
    assert skipped == [1, 1] and not world.dead_letters()
    with pytest.raises(ConfigError, match="comove's own messages"):
        feed(Namespace(), world.config())


def test_input_that_is_mostly_late_is_named(world):
    worker = world.start()
    world.send(messages := fleet(8, start=START + 60_000))
    world.expect(expected_deltas(messages))
    world.send(fleet(20))
    world.wait_until(lambda: "goes to dead letters as late" in worker.log and "set align.grace" in worker.log)


def test_input_that_makes_no_ticks_is_named(world):
    worker = world.start()
    world.send({"stream": f"s{n % 9}", "ts": START + 5000 * n, "value": 1} for n in range(1500))
    world.wait_until(lambda: "makes no tick" in worker.log and "raise align.tick" in worker.log)


@pytest.mark.parametrize("is_burst", [False, True])
def test_input_waits_while_the_registry_is_away(world, tmp_path, is_burst):
    with serving(registry := Registry()) as url:
        client = SchemaRegistryClient({"url": url, "basic.auth.user.info": Registry.LOGIN})
        write = AvroSerializer(client, json.dumps(AVRO), conf={"subject.name.strategy.type": "TOPIC"})
        (secret := tmp_path / "login").write_text(Registry.LOGIN + "\n")
        world.settings |= {"input__format": "registry", "input__stream": "$key", "registry__url": url}
        messages, context = fleet(30), SerializationContext("t", "value")
        write(messages[0], context)  # which registers the schema while the registry is there
        registry.is_away = True
        worker = world.start(**{"registry__basic.auth.user.info.file": str(secret)})
        if is_burst:
            worker.ready()
        produce(world, messages, lambda message: write(message, context))
        world.wait_until(lambda: "Schema Registry" in str(worker.service.why_unready()))
        registry.is_away = False
        world.expect(expected_deltas(messages))
        assert not world.dead_letters() and Registry.LOGIN not in worker.ready().log


def test_the_excess_goes_to_dead_letters_once(world):
    def excess():
        assert {reason for reason, _ in world.dead_letters()} <= {"limit"}
        return [json.loads(line) for _, letter in world.dead_letters() for line in letter.splitlines()]

    world.settings |= {"partitions": 1, "limits__groups": 1}
    first, others = fleet(10), fleet(30, groups=["a", "b"], start=START + 10_000)
    world.start()
    world.send(first)
    world.expect(expected_deltas(first))
    world.send(others[:700])
    world.wait_until(lambda: len(excess()) == 700)
    world.restart()
    world.send(sorted([*others[700:], *(later := fleet(30, start=START + 10_000))], key=lambda m: m["ts"]))
    world.expect(expected_deltas(first + later))
    world.wait_until(lambda: len(excess()) >= len(others))
    assert sorted(map(json.dumps, excess())) == sorted(map(json.dumps, others))
