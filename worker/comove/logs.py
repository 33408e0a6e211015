"""The log, as text or as JSON Lines.

Names that come from users go in with %r, so that each entry stays one line.
What is given as `extra`, and the shard that a thread works for, become fields of a JSON entry.
"""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from threading import Thread

log = logging.getLogger("comove")
current_shard: ContextVar[int | None] = ContextVar("shard", default=None)

_QUIET_SECONDS = 60
_quiet_until: dict[str, float] = {}

_STDERR = 2
_NO_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_LIBRDKAFKA = re.compile(r"%(?P<level>[0-7])\|[\d.]+\|(?P<facility>[^|]*)\|(?P<client>[^|]*)\| ?(?P<text>.*)")
_SYSLOG_LEVELS = (
    3 * [logging.CRITICAL] + [logging.ERROR, logging.WARNING] + 2 * [logging.INFO] + [logging.DEBUG]
)


def warn_rarely(kind: str, message: str, *args: object, **fields: object) -> None:
    """Warn of each kind of trouble once a minute at most. The metrics have the counts."""
    if time.monotonic() >= _quiet_until.get(kind, 0):
        _quiet_until[kind] = time.monotonic() + _QUIET_SECONDS
        log.warning(message, *args, extra={"kind": kind, **fields})


class TextLog:
    def __init__(self) -> None:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
        log.setLevel(logging.INFO)

    def end(self, failure: Exception | None) -> None:
        """The process is about to exit."""
        if failure:
            print(f"comove: {failure}", file=sys.stderr)


class JsonLog:
    """Whatever else is written to standard error becomes an entry too.

    That is how librdkafka's lines get here. Its `logger` property would keep them until a client is polled,
    which some never are.
    """

    def __init__(self) -> None:
        handler = logging.StreamHandler(os.fdopen(os.dup(_STDERR), "w"))
        handler.setFormatter(_Json())
        logging.basicConfig(handlers=[handler], force=True)
        log.setLevel(logging.INFO)
        reading, writing = os.pipe()
        os.dup2(writing, _STDERR)
        os.close(writing)
        self._relay = Thread(target=_relay, args=(os.fdopen(reading, errors="replace"),), daemon=True)
        self._relay.start()

    def end(self, failure: Exception | None) -> None:
        """The process is about to exit. Closing the pipe lets the relay finish, so the failure comes last."""
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
        self._relay.join(1)
        if failure:
            log.critical("%s", failure, extra={"error": type(failure).__name__})


def _relay(lines: Iterable[str]) -> None:
    librdkafka, others = logging.getLogger("librdkafka"), logging.getLogger("stderr")
    librdkafka.setLevel(logging.DEBUG)  # its own `log_level` has chosen already
    for line in filter(None, map(str.rstrip, lines)):
        if found := _LIBRDKAFKA.fullmatch(line):
            fields = {"facility": found["facility"], "client": found["client"]}
            librdkafka.log(_SYSLOG_LEVELS[int(found["level"])], "%s", found["text"], extra=fields)
        else:
            others.warning("%s", line)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "shard": current_shard.get(),
            **{key: value for key, value in vars(record).items() if key not in _NO_FIELDS},
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: value for key, value in entry.items() if value is not None}, default=str)
