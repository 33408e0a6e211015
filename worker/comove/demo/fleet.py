"""A simulated server room: hosts of one service share its load, and now and then one goes its own way."""

from collections.abc import Iterator
from itertools import count

import numpy as np

GROUP = "servers"
SERVICES = {"web": 6, "db": 4, "cache": 5}
LONERS = 9

_STRAY_EVERY = 20  # ticks
_STRAY_FOR = 30


def cpu_loads(seed: int | None = None) -> Iterator[dict[str, float]]:
    """Each host's CPU load in percent, tick after tick, without end."""
    rng = np.random.default_rng(seed)
    names = [f"{service}-{n}" for service, hosts in SERVICES.items() for n in range(1, hosts + 1)]
    herded = len(names)
    names += [f"batch-{n}" for n in range(1, LONERS + 1)]
    load_of = np.repeat(np.arange(len(SERVICES) + LONERS), [*SERVICES.values(), *[1] * LONERS])
    usual, swing = rng.uniform(25, 55, load_of[-1] + 1), rng.normal(0, 5, load_of[-1] + 1)
    strays: dict[int, int] = {}  # host -> the tick at which it comes back
    for tick in count():
        swing = 0.9 * swing + rng.normal(0, 2.5, len(swing))
        loads = (usual + swing)[load_of] + rng.uniform(-0.4, 0.4, len(names))
        if tick % _STRAY_EVERY == _STRAY_EVERY - 1:
            strays[int(rng.integers(herded))] = tick + _STRAY_FOR
        strays = {host: back for host, back in strays.items() if back > tick}
        loads[list(strays)] += 20
        yield dict(zip(names, loads.clip(0, 100).round(1).tolist(), strict=True))
