"""Producers' formats, limits and `comove check`, on the broker."""

import json
import signal

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from support.deployment import SOON_MISSED
from support.fleets import START, expected_deltas, fleet
from support.servers import Registry, serving
from support.waiting import PATIENCE, wait_until

KINDS = {"group": "string", "ts": "long", "value": "double"}
AVRO = {
    "type": "record",
    "name": "R",
    "fields": [{"name": name, "type": kind} for name, kind in KINDS.items()],
}


def produce(site, messages, write):
    for message in messages:
        site.producer.produce(site.input, write(message), message["stream"])
    assert not site.producer.flush(PATIENCE)


def as_line(message):
    return '{group},host={stream} load={value},state="up" {ts}000000\n'.format(**message)


def test_the_wrong_format_is_named_and_the_right_one_reads_all(site):
    produce(site, messages := fleet(30), as_line)
    checked = site.command("check")
    assert checked.returncode == 1 and 'try format = "influx"' in checked.stdout
    wrong = site.start(name=f"{site.name}-wrong")
    wait_until(lambda: wrong.metric("comove_dead_letters_total", reason="unreadable") == len(messages))
    (told,) = [line for line in wrong.log.splitlines() if "most of the input" in line]
    assert "plant,host=s" in told and 'try format = "influx"' in told

    site.settings |= {"input__format": "influx", "input__stream": "tags.host", "input__value": "fields.load"}
    site.producer.produce(site.input, None, "s0")
    site.producer.produce(site.input, "disk,host=s0 used=1", "s0")
    site.producer.flush()
    checked = site.command("check")
    assert checked.returncode == 0 and "24 stream(s) in 1 group(s)" in checked.stdout, checked.stdout
    assert site.records("deltas") == []
    worker = site.start()
    site.expect(expected_deltas(messages))
    skipped = [worker.metric("comove_skipped_records_total", reason=why) for why in ("tombstone", "filtered")]
    assert skipped == [1, 1] and not site.dead_letters()
    assert "comove's own messages" in site.command("feed", "examples/pumps.csv").stderr


def test_input_that_is_mostly_late_is_named(site):
    worker = site.start()
    site.send(messages := fleet(8, start=START + 60_000))
    site.expect(expected_deltas(messages))
    site.send(fleet(20))
    wait_until(lambda: "goes to dead letters as late" in worker.log and "raise align.grace" in worker.log)


def test_input_that_makes_no_ticks_is_named(site):
    worker = site.start()
    site.send({"stream": f"s{n % 9}", "ts": START + 5000 * n, "value": 1} for n in range(150))
    wait_until(lambda: "makes no tick" in worker.log and "raise align.tick" in worker.log)


def test_input_waits_while_the_registry_is_away(site, tmp_path):
    with serving(registry := Registry()) as url:
        client = SchemaRegistryClient({"url": url, "basic.auth.user.info": Registry.LOGIN})
        write = AvroSerializer(client, json.dumps(AVRO), conf={"subject.name.strategy.type": "TOPIC"})
        produce(
            site, messages := fleet(30), lambda message: write(message, SerializationContext("t", "value"))
        )
        (secret := tmp_path / "login").write_text(Registry.LOGIN + "\n")
        site.settings |= {"input__format": "registry", "input__stream": "$key", "registry__url": url}
        registry.is_away = True
        worker = site.start(registry__basic_auth_user_info_file=secret)
        wait_until(lambda: "Schema Registry" in worker.get("/readyz")[1])
        registry.is_away = False
        site.expect(expected_deltas(messages))
        assert not site.dead_letters() and Registry.LOGIN not in worker.ready().log
        tuned = site.command("tune", registry__basic_auth_user_info=Registry.LOGIN)
        assert 'format = "registry"' in tuned.stdout and "for-tests" not in tuned.stdout + tuned.stderr


def test_the_excess_goes_to_dead_letters_once(site):
    def excess():
        assert {reason for reason, _ in site.dead_letters()} <= {"limit"}
        return [json.loads(line) for _, letter in site.dead_letters() for line in letter.splitlines()]

    site.settings |= {"partitions": 1, "limits__groups": 1}
    first, others = fleet(10), fleet(30, groups=["a", "b"], start=START + 10_000)
    worker = site.start(**SOON_MISSED)
    site.send(first)
    site.expect(expected_deltas(first))
    site.send(others[:700])
    wait_until(lambda: len(excess()) == 700)
    worker.stop(signal.SIGKILL)
    site.start()
    site.send(sorted([*others[700:], *(later := fleet(30, start=START + 10_000))], key=lambda m: m["ts"]))
    site.expect(expected_deltas(first + later))
    wait_until(lambda: len(excess()) >= len(others))
    assert sorted(map(json.dumps, excess())) == sorted(map(json.dumps, others))
