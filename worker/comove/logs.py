"""The log. Names that come from users go in with %r, so that each entry stays one line."""

import logging
import time

log = logging.getLogger("comove")

_QUIET_SECONDS = 60
_quiet_until: dict[str, float] = {}


def warn_rarely(kind: str, message: str, *args: object) -> None:
    """Warn of each kind of trouble once a minute at most. The metrics have the counts."""
    if time.monotonic() >= _quiet_until.get(kind, 0):
        _quiet_until[kind] = time.monotonic() + _QUIET_SECONDS
        log.warning(message, *args)
