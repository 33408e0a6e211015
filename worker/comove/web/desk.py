"""The page's one way to Kafka: opened by a request, and closed when they have ceased."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock, Timer

from comove.errors import StateError
from comove.kafka.errors import explained
from comove.kafka.published.library import KEPT_SECONDS, Library
from comove.settings import Settings
from comove.views.scene import NotFound

_PATIENCE = 30  # seconds for which a request waits for its turn


class Desk:
    def __init__(self, settings: Settings, kept_seconds: float = KEPT_SECONDS) -> None:
        self._settings, self._kept_seconds = settings, kept_seconds
        self._turn = Lock()
        self._library: Library | None = None
        self._closing: Timer | None = None

    @contextmanager
    def library(self) -> Iterator[Library]:
        """Requests take turns, so that however many there are they take one thread's time from the worker."""
        if not self._turn.acquire(timeout=_PATIENCE):
            raise StateError("the page is busy reading from Kafka; ask again")
        try:
            with explained(self._settings.kafka):
                self._library = self._library or Library(self._settings)
                yield self._library
        except NotFound:
            raise
        except Exception:
            self._close()  # it may have read half of something
            raise
        finally:
            if self._closing:
                self._closing.cancel()
            self._closing = Timer(self._kept_seconds, self._let_go)
            self._closing.daemon = True
            self._closing.start()
            self._turn.release()

    def _let_go(self) -> None:
        with self._turn:
            self._close()

    def _close(self) -> None:
        library, self._library = self._library, None
        if library:
            library.close()
