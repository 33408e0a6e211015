"""Series cross from router to shard as numbers. Whatever happens between, each keeps its name."""

import pytest

from comove.decode import points
from comove.kafka.worker import batcher
from support.fleets import expected_deltas, fleet

GROUPS = "ad"  # one in each shard
LINES = {"input__format": "influx", "input__stream": "tags.host", "input__value": "fields.v"}


def line(message):
    return "{group},host={stream},service=web v={value} {ts}".format(**message).encode()


@pytest.mark.parametrize("seed", range(2))
def test_through_restarts_rebalances_and_a_cache_that_keeps_starting_again(simulate, monkeypatch, seed):
    monkeypatch.setattr(points, "MAX_CACHE_BYTES", 10**6 * seed)
    world, messages = (
        simulate(seed, align__grace="1s", kafka__session_timeout_ms=2000, **LINES),
        fleet(30, GROUPS),
    )
    world.start()
    for number, first in enumerate(range(0, len(messages), step := len(messages) // 10)):
        for message in messages[first : first + step]:
            world.send([line(message)], partition=int(message["stream"][1:]) % 3)
        world.wait(world.rng.uniform(0.1, 1.5))
        if number % 2:
            world.restart() if number % 4 == 1 else world.start()
    world.expect(expected_deltas(messages))
    assert not world.dead_letters()


@pytest.mark.parametrize("seed", range(4))
def test_bursts_lose_nothing_while_workers_come_and_go(simulate, monkeypatch, seed):
    monkeypatch.setattr(batcher, "_FIRST_RECORDS", 7)
    monkeypatch.setattr(batcher, "_MOST_RECORDS", 7)
    world, messages = simulate(seed, align__grace="1s", kafka__session_timeout_ms=2000), fleet(30, GROUPS)
    worker = world.start().ready()
    worker.kill_at(nth=world.rng.randrange(5, 60))
    for number, first in enumerate(range(0, len(messages), step := len(messages) // 10)):
        world.send(messages[first : first + step])
        if number % 4 == 1:
            world.start()
        world.wait(world.rng.uniform(0.2, 1))
    world.expect(expected_deltas(messages))
    assert not world.dead_letters()


def test_an_input_record_may_hold_more_than_a_routed_record_can(simulate):
    world = simulate(input_partitions=1, **LINES)
    world.kafka.create_policy = lambda config: "no" if "max.message.bytes" in config else None
    messages = fleet(8, "a")
    world.send([b"\n".join(map(line, messages * (45_000 // len(messages))))])
    world.start()
    world.expect(expected_deltas(messages))
    assert world.metric("comove_readings_total") == 45_000 // len(messages) * len(messages)


def test_a_trickle_is_routed_in_few_batches_and_a_burst_at_once(simulate):
    world = simulate(input_partitions=6, align__tick="10s")
    world.start().ready()

    def routed():
        return sum(world.kafka.log(partition).end for partition in world.kafka.partitions("comove.routed"))

    def send(number):
        reading = {"stream": f"s{number}", "ts": world.now_ms, "value": 1}
        world.send([reading | {"group": group} for group in GROUPS])

    world.wait(1)
    before = routed()
    send(0)
    world.wait(0.02)
    assert routed() > before
    for number in range(2_000):
        send(number)
        world.wait(0.005)
    assert routed() - before < 1_600  # one for each shard and message would be 4,000
