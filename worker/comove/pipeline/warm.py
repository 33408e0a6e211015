"""Getting the kernels compiled or loaded before any real work waits for them."""

import numpy as np
from msgspec import structs

from comove.pipeline.route import route
from comove.pipeline.rules import AlignRules, GroupRules, Rulebook
from comove.pipeline.shard import Shard


def warm_up(rulebook: Rulebook) -> None:
    """Run a few ticks under each group's kind of preparation."""
    slices = [b'{"ts":%d,"values":{"a":1,"b":%d}}' % (ts, 1 + ts // 4) for ts in range(6)]
    (pack,) = route(("", 0), slices, np.arange(6), lambda _: None, 10**12, lambda _: 0).values()
    for rules in {rules.cluster for rules in (rulebook.default, *rulebook.overrides.values())}:
        small = structs.replace(rules, min_streams=2, min_ticks=1, only_above=None, only_below=None)
        shard = Shard(Rulebook(GroupRules(1, 0, small)), AlignRules(), max_held=1)
        shard.take(0, pack, 0)
        for _ in shard.close(shard.aligner.everything(), lambda _: ()):
            pass
