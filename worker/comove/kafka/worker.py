"""`comove run`: both stages in one process.

readings -> Router -> <name>.routed -> Owners, each a Tenure of a Shard -> <name>.deltas and the rest
"""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from comove.kafka.broker import Broker
from comove.kafka.clients import Clients
from comove.kafka.context import Context
from comove.kafka.errors import Stopped, persist
from comove.kafka.owners import Owners
from comove.kafka.router import Router
from comove.kafka.setup import set_up
from comove.kafka.surveyor import Surveyor
from comove.kafka.topics import Topics
from comove.logs import log
from comove.pipeline.warm import warm_up
from comove.settings import Settings
from comove.web import metrics

_STUCK_AFTER = 120.0  # seconds without a turn of the poll loop


class Worker:
    def __init__(self, settings: Settings, stop: Event) -> None:
        self._settings, self._stop = settings, stop
        self._rulebook, self._clients = settings.rulebook(), Clients(settings.kafka)
        self._running: tuple[Surveyor, Router, Owners] | None = None
        self._turned_at: float | None = None
        self._failure: BaseException | None = None

    def why_unhealthy(self) -> str | None:
        stuck = self._turned_at is not None and time.monotonic() - self._turned_at > _STUCK_AFTER
        waits_for_kafka = self._running and self._running[0].problem  # which a restart would not mend
        return "the poll loop is stuck" if stuck and not waits_for_kafka else None

    def why_unready(self) -> str | None:
        if self._stop.is_set():
            return "stopping"
        if not self._running:
            return "starting, or waiting for Kafka or the input topic"
        surveyor, router, owners = self._running
        return surveyor.problem or owners.problem or (None if router.joined else "joining the consumer group")

    def run(self) -> None:
        """Work until `stop` is set, which a failure that waiting cannot mend does too."""
        with suppress(Stopped):
            context = self._start()
            self._spawn(lambda: context.surveyor.run(self._stop))
            router = Router(self._settings, self._clients, context.broker, self._stop)
            owners = Owners(context, self._spawn)
            self._running = context.surveyor, router, owners
            metrics.watch_lag(lambda: (context.surveyor.latest.ends, dict(router.positions)))
            try:
                while not self._stop.is_set():
                    router.step()
                    owners.step()
                    self._turned_at = time.monotonic()
            except Stopped:
                pass
            except BaseException as error:
                self._fail(error)
            owners.close()
            router.close()

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._stop.set()

    def _start(self) -> Context:
        settings, topics = self._settings, Topics(self._settings.name)
        broker = Broker(self._clients, topics.track_group)

        def connect() -> Surveyor:
            broker.log_errors()
            set_up(settings, self._clients, broker)
            return Surveyor(settings, broker)

        warm_up(self._rulebook)
        surveyor = persist(connect, self._stop)
        log.info("reading %s, writing %s", ", ".join(settings.input.topics), topics.deltas)
        return Context(settings, self._rulebook, topics, self._clients, broker, surveyor)

    def _spawn(self, work: Callable[[], None]) -> Thread:
        """A thread whose failure stops the worker."""

        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._fail(error)

        thread = Thread(target=guarded, daemon=True)
        thread.start()
        return thread
