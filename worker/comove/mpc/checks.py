"""What the estimator accepts."""

from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from comove.arrays import Floats, Ints
from comove.errors import InputError, SettingsError


def _whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_clusters": (lambda value: value is None or _whole(value, 1), "None or a whole number from 1"),
    "ordered": (lambda value: value is None or isinstance(value, bool), "None, True or False"),
    "max_rank": (lambda value: _whole(value, 0), "a whole number from 0"),
    "min_share": (lambda value: isinstance(value, Real) and 0 <= float(value) < 1, "from 0 to under 1"),
    "max_iter": (lambda value: _whole(value, 1), "a whole number from 1"),
    "tol": (lambda value: isinstance(value, Real) and float(value) >= 0, "a number from 0"),
    "random_state": (lambda value: value is None or _whole(value, 0), "None or a whole number from 0"),
}


def check_settings(settings: Mapping[str, Any], known: Collection[str]) -> None:
    for name, value in settings.items():
        if name not in known:
            raise SettingsError(f"MPC has no setting {name!r}; it has {', '.join(known)}")
        if name in _RULES and not _RULES[name][0](value):
            raise SettingsError(f"{name} must be {_RULES[name][1]}, not {value!r}")


def as_matrix(table: ArrayLike) -> Floats:
    try:
        if np.iscomplexobj(table):
            raise TypeError("it is complex")
        x = np.asarray(table, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a table of real numbers: {error}") from error
    if x.ndim != 2 or not x.size:
        raise InputError(f"X must have a row for each stream and a column for each tick, not shape {x.shape}")
    return x


def as_labels(start: ArrayLike, rows: int) -> Ints:
    labels = np.asarray(start)
    if labels.shape != (rows,) or labels.dtype.kind not in "iu" or labels.min() < -1:
        raise InputError(f"a warm start needs a whole label from -1 up for each of X's {rows} rows")
    return labels.astype(np.int64)
