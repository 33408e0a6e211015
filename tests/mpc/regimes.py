"""Small seeded fleets, streams x ticks, for the MPC and monitor tests."""

import numpy as np

NOISE = 0.2
DRIFT_TICKS = 20  # in which a drift gains its size; it goes on at that rate


def fleet(streams=90, ticks=60, regimes=3, seed=0, tail=None):
    """Stream i follows regime i % regimes, with its own gain and offset, and AR(1) noise of sigma NOISE."""
    rng = np.random.default_rng(seed)
    labels = np.arange(streams) % regimes
    phases = np.arange(ticks) / rng.uniform(3, 9, (regimes, 1)) + rng.uniform(0, 6, (regimes, 1))
    curves = np.sin(phases) + rng.normal(0, 0.2, (regimes, ticks))
    noise = rng.standard_t(tail, (streams, ticks)) if tail else rng.normal(size=(streams, ticks))
    for tick in range(1, ticks):
        noise[:, tick] = 0.6 * noise[:, tick - 1] + 0.8 * noise[:, tick]
    gains, offsets = rng.lognormal(0, 0.2, (streams, 1)), rng.normal(20, 1, (streams, 1))
    return offsets + gains * curves[labels] + NOISE * noise, labels


def damage(stretch, kind, size=10 * NOISE, seed=1):
    """Give a slice of one stream a fault. The alert benchmark uses these too."""
    match kind:
        case "stuck":
            stretch[:] = stretch[0]
        case "silent":
            stretch[:] = np.nan
        case "step":
            stretch += size
        case "drift":
            stretch += size * np.arange(1, len(stretch) + 1) / DRIFT_TICKS
        case "noise":
            stretch += np.random.default_rng(seed).normal(0, abs(size), len(stretch))
        case "spike":
            stretch[::7] += 2 * size
