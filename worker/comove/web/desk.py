"""The page's one way to Kafka: opened by a request, and closed when they have ceased."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import msgspec

from comove.errors import StateError
from comove.kafka.errors import explained
from comove.kafka.published.library import KEPT_SECONDS, Library
from comove.settings import Settings
from comove.views.scene import NotFound, View

_PATIENCE = 30  # seconds


class Desk:
    """One thread answers in turn, so however many ask, the worker gives up one thread's time and memory."""

    def __init__(self, settings: Settings, kept_seconds: float = KEPT_SECONDS) -> None:
        self._settings, self._kept_seconds = settings, kept_seconds
        self._clerk = ThreadPoolExecutor(1, "page")
        self._library: Library | None = None
        self._closing: Timer | None = None

    def ask(self, question: Callable[[Library], View]) -> bytes:
        """The answer, as JSON."""
        answer = self._clerk.submit(self._answer, question)
        try:
            return answer.result(_PATIENCE)
        except TimeoutError:
            answer.cancel()  # if it has begun, it goes on, and the next request gains by it
            raise StateError("the page is still reading from Kafka; ask again") from None

    def _answer(self, question: Callable[[Library], View]) -> bytes:
        if self._closing:
            self._closing.cancel()
        try:
            with explained(self._settings.kafka):
                self._library = self._library or Library(self._settings)
                return msgspec.json.encode(question(self._library))
        except NotFound:
            raise
        except Exception:
            self._close()  # it may have read half of something
            raise
        finally:
            self._closing = Timer(self._kept_seconds, self._clerk.submit, [self._close])
            self._closing.daemon = True
            self._closing.start()

    def _close(self) -> None:
        library, self._library = self._library, None
        if library:
            library.close()
