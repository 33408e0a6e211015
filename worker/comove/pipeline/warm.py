"""Getting the kernels compiled or loaded before any real work waits for them."""

import numpy as np
from msgspec import structs

from comove.durations import SECOND
from comove.pipeline.readings import Decoded, Readings
from comove.pipeline.route import Stretch, route
from comove.pipeline.rules import AlignRules, GroupRules, Limits, Rulebook
from comove.pipeline.shard import Shard
from comove.pipeline.times import FOREVER


def warm_up(rulebook: Rulebook) -> None:
    """Run a few ticks under each group's kind of preparation."""
    ticks = np.arange(6).repeat(2)
    stream, values = np.arange(12, dtype=np.int32), 1.0 + ticks // 4 * (np.arange(12) % 2)
    readings = Readings([""], ["a", "b"] * 6, np.zeros_like(stream), stream, ticks * SECOND, values)
    stretch = Stretch.of(Decoded(readings, stream, {}), np.arange(12))
    (pack,) = route(("", 0), [stretch], FOREVER, lambda _: 0).values()
    for rules in {rules.cluster for rules in (rulebook.default, *rulebook.overrides.values())}:
        small = structs.replace(rules, min_streams=2, min_ticks=1, only_above=None, only_below=None)
        shard = Shard(Rulebook(GroupRules(1, 0, small)), AlignRules(), Limits(), lambda _: None, max_held=1)
        shard.take(0, pack, 0)
        for _ in shard.close(shard.aligner.everything(), lambda _: ()):
            pass
