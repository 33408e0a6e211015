"""Stored state: restored, reconfigured, damaged and reset."""

import json
import signal
import uuid
from itertools import groupby

import msgspec
import pytest
from confluent_kafka import OFFSET_END, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

import comove
from support.deployment import SOON_MISSED
from support.fleets import RULES, START, expected_deltas, fleet, slices
from support.reference import Fold
from support.waiting import wait_for, wait_until

EARLY, LATE = fleet(20), fleet(20, start=START + 20_000, seed=1)


@pytest.fixture
def stopped(site):
    """A deployment that has dealt with EARLY."""
    worker = site.start()
    site.send(EARLY)
    site.expect(expected_deltas(EARLY))
    assert worker.stop() == 0
    return site


def configure(site, suffix, **config):
    entries = [
        ConfigEntry(key.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
        for key, value in config.items()
    ]
    resource = ConfigResource("topic", f"{site.name}.{suffix}", incremental_configs=entries)
    site.admin.incremental_alter_configs([resource])[resource].result()


def test_other_rules_expire_the_answer_and_rebuild_it_from_the_window(stopped):
    rules = {"alpha": 0.3, "min_streams": 2, "min_ticks": 4, "window": 15}
    stopped.settings |= {f"cluster__{key}": value for key, value in rules.items()}
    stopped.start(**SOON_MISSED).ready().stop(signal.SIGKILL)
    stopped.start().ready()
    tracker, fold, deltas = comove.Tracker(**rules), Fold(), []

    def same_answer():
        for value in stopped.by_key("deltas")["plant"][fold.seq :]:
            deltas.append(msgspec.json.decode(value, type=comove.Delta))
            fold.take(deltas[-1])
        wanted = sorted((c.streams, c.start, c.end) for c in tracker.clusters)
        return sorted(fold.answer.values()) == wanted

    for messages in EARLY, LATE:
        stopped.send(messages if messages is LATE else [])
        for ts, row in slices(messages)["plant"][-15 if messages is EARLY else 0 :]:
            tracker.update(row, ts)
        wait_until(same_answer)
    first = deltas[len(expected_deltas(EARLY)["plant"])]
    assert (first.type, first.reason, first.ts) == ("expired", "reconfigured", START + 19_000)
    wait_until(lambda: stopped.table("clusters").keys() == fold.answer.keys())


def test_changes_that_state_cannot_follow_are_refused_and_reset_is_the_way_out(stopped):
    assert "stored with tick = 1s" in stopped.start(align__tick="2s").failure()
    assert "has 2 partitions, but the setting `partitions` is 3" in stopped.start(partitions=3).failure()
    worker = stopped.start(cluster__max_work=10**8).ready()
    assert "still has members" in stopped.command("reset", "--yes").stderr
    assert worker.stop() == 0
    assert "--yes" in stopped.command("reset").stderr
    stopped.expect(expected_deltas(EARLY))

    stopped.forget_followers()
    assert stopped.command("reset", "--yes").returncode == 0
    stopped.start(align__tick="2s", partitions=3).ready()
    stopped.expect(expected_deltas(EARLY, tick=2000))


def test_restoring_from_compacted_topics_that_end_in_an_aborted_transaction(site):
    messages, worker = fleet(1500, streams=6), site.start(partitions=1, **SOON_MISSED).ready()
    for suffix in "slices", "checkpoints", "clusters":
        configure(site, suffix, segment_ms=100, min_compaction_lag_ms=0, min_cleanable_dirty_ratio=0)
    sent = 0
    for _, part in groupby(messages, lambda message: message["ts"] // 170_000):
        site.send(part := list(part))
        wait_for(sent := sent + len(part), lambda: worker.metric("comove_readings_total"))

    def compacted():
        site.forget_followers()
        return wait_until(lambda: site.records("slices"))[0].offset() > 0

    wait_until(compacted)
    site.expect(expected_deltas(messages))
    worker.stop(signal.SIGKILL)
    aborting = Producer(site.client | {"transactional.id": f"{site.name}.track-0"})
    aborting.init_transactions()
    aborting.begin_transaction()
    for suffix in "slices", "checkpoints", "deltas":
        aborting.produce(f"{site.name}.{suffix}", b"half done", b"head")
    aborting.flush()

    site.start(partitions=1)
    site.send(later := fleet(20, streams=6, start=START + 1_500_000))
    site.expect(expected_deltas(messages + later))


def test_a_slice_snapshot_and_cluster_past_the_brokers_megabyte(site):
    names = [str(uuid.uuid5(uuid.NAMESPACE_DNS, str(n))) for n in range(300_000)]
    tracker, deltas = comove.Tracker(group="default", **RULES), []
    for ticks in range(3), range(3, 5):
        for ts in (START + 1000 * tick for tick in ticks):
            parts = (dict.fromkeys(names[at : at + 10_000], 0) for at in range(0, len(names), 10_000))
            site.send(({"ts": ts, "values": part} for part in parts), key=None)
            deltas += tracker.update(dict.fromkeys(names, 0), ts)
        worker = site.start(**SOON_MISSED)
        site.expect({"default": list(map(msgspec.json.encode, deltas))})
        worker.stop(signal.SIGKILL)
    assert [(delta.type, delta.size) for delta in deltas[:2]] == [("born", 300_000), ("expanded", 300_000)]


def test_input_lost_to_retention_is_never_skipped_silently(stopped):
    stopped.send(LATE)
    for future in stopped.admin.delete_records([TopicPartition(stopped.input, 0, OFFSET_END)]).values():
        future.result()
    assert "comove reset --offsets-only" in stopped.start().failure()
    assert stopped.command("reset", "--offsets-only").returncode == 0
    worker = stopped.start()
    assert wait_until(stopped.dead_letters) == [("lost", None)]
    wait_until(lambda: json.loads(stopped.by_key("deltas")["plant"][-1])["ts"] == START + 39_000)
    assert "were deleted before they were read" in worker.log


@pytest.mark.parametrize("suffix", ["-in", ".checkpoints", ".deltas"])
def test_a_topic_deleted_and_created_again_is_named(stopped, suffix):
    topic = stopped.name + suffix
    stopped.delete(topic)
    if suffix == "-in":
        stopped.create()
    message = stopped.start().failure()
    assert topic in message
    assert "comove reset" in message


def test_our_topics_changing_under_a_worker_are_named(site):
    worker, topic = site.start().ready(), f"{site.name}.routed"
    site.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    assert f"{topic} has 3 partitions" in worker.failure()

    assert site.command("reset", "--yes").returncode == 0
    worker = site.start().ready()
    site.delete(site.input)
    assert f"{site.input} was deleted" in worker.failure()


def test_a_topic_that_would_lose_state_is_refused(site):
    site.create(f"{site.name}.checkpoints", 2)
    assert "cleanup.policy=delete, which would lose records" in site.start().failure()


def test_a_newer_format_is_refused_by_name(stopped):
    stopped.producer.produce(f"{stopped.name}.checkpoints", b"\x02anything", b"head", partition=0)
    stopped.producer.flush()
    assert "format version 2, but this comove reads up to version 1" in stopped.start().failure()
