"""The sidecar, and the task of one of its shards: from its groups' slices to alerts and models."""

from collections.abc import Iterable
from functools import partial
from threading import Event

import msgspec

from comove.alertmanager.sender import Endpoint, Sender
from comove.config.load import Config
from comove.kafka.client.protocols import Admin, Clients, Record, offset_of
from comove.kafka.runtime.context import Context, TaskClients
from comove.kafka.runtime.end_offsets import EndOffsetPoller
from comove.kafka.runtime.metrics import COMMIT_SECONDS
from comove.kafka.runtime.service import Service, Stage
from comove.kafka.runtime.tasks import CommittedPosition, TaskManager, TaskSpec
from comove.kafka.runtime.turns import TURNS
from comove.kafka.sidecar import metrics
from comove.kafka.sidecar.checkpoints import MonitorStore
from comove.kafka.sidecar.delivery import Outboxes, ShardDelivery, keep_sending
from comove.kafka.sidecar.metrics import MonitorMetrics
from comove.kafka.topics import prepare_topics
from comove.logs import log, warn_rarely
from comove.outliers.messages import AnyAlert, Model
from comove.outliers.monitor import Message
from comove.outliers.warm_up import warm_up
from comove.pipeline.changelog import SliceReader

_POLL_RECORDS = 64
_WORK_FOR_S = 1.0  # before a commit, while slices keep coming
_CHECKPOINT_EVERY_S = 30.0  # while slices come, even if they give nothing; the page sees by it that we run
# A large group may alert at every tick, and each commit stores it whole. So the next commit waits this many
# times as long as the last one's storing took.
_REST_PER_STORE = 4.0

_encode = msgspec.json.Encoder().encode


class MonitorTask:
    def __init__(self, context: Context, outboxes: Outboxes, clients: TaskClients) -> None:
        self._context, self._clients, self._clock = context, clients, context.clock
        self._store, self._reader = MonitorStore(context, clients), SliceReader()
        self.monitors = self._store.monitors
        partition = context.topics.slices, clients.shard
        self._position = max(self._store.head.resume_at, context.admin.start_offsets([partition])[partition])
        self.committed = CommittedPosition(max(self._position, self._store.head.position))
        self._unsent: list[tuple[str, bytes, bytes | None]] = []  # a topic, a key and a value
        self._alerts: list[AnyAlert] = []  # among those
        self._changed: set[str] = set()  # groups that the next commit must store
        self._commit_at_s = self._checkpoint_at_s = 0.0
        self._metrics = MonitorMetrics(clients.shard, self.monitors.groups, context)
        self._delivery = None
        if context.config.alertmanager.urls:
            notices = self._store.notices.values()
            self._delivery = ShardDelivery(context, clients, notices, self.monitors.groups, outboxes)
        for group in [group for group, monitor in self.monitors.groups.items() if not monitor.config.enabled]:
            self._evict(group, self._position - 1)
        clients.consumer.start(self._position)

    def step(self) -> None:
        consumer = self._clients.consumer
        records = consumer.poll(_POLL_RECORDS, 1.0)
        until_s = self._clock.monotonic() + _WORK_FOR_S
        while records:
            for record in TURNS.each(records):
                self._judge(record)
            records = consumer.poll(_POLL_RECORDS) if self._clock.monotonic() < until_s else []
        self._position = consumer.position - self._reader.unfinished
        if self._clock.monotonic() >= self._commit_at_s:
            self.finish()

    def finish(self) -> None:
        store, transaction, began_s = self._store, self._clients.transaction, self._clock.monotonic()
        for message in TURNS.each(self._unsent):
            transaction.send(*message)
        store.write(TURNS.each(sorted(self._changed)))
        now_s = self._clock.monotonic()
        self._commit_at_s = now_s + _REST_PER_STORE * (now_s - began_s)
        store.sweep(self._position)
        if self._delivery:
            self._delivery.write(self._alerts)
        if transaction.is_open or (self._position > store.head.position and now_s >= self._checkpoint_at_s):
            with COMMIT_SECONDS.time():
                store.write_checkpoint(self._position)
                transaction.commit()
            self._checkpoint_at_s = now_s + _CHECKPOINT_EVERY_S
            self._metrics.committed(self._alerts)
            if self._delivery:
                self._delivery.committed()
            self._unsent, self._alerts, self._changed = [], [], set()
        self.committed = CommittedPosition(max(self._position, store.head.position))
        self._metrics.show()

    def close(self) -> None:
        self._metrics.close()
        if self._delivery:
            self._delivery.close()

    def _judge(self, record: Record) -> None:
        (batch, ticks, evicted), offset = self._reader.read(record.key(), record.value()), offset_of(record)
        head = self._store.head
        is_repeat = offset < head.position
        void = {group for group, at in head.evicted.items() if offset <= at} if is_repeat else ()
        for group in evicted:
            if group in void:
                continue
            if group in self.monitors.groups:
                self._evict(group, offset)
            else:  # it may come back, and a restore must not then take this eviction for news
                head.evicted[group] = offset
        if len(batch):
            began_s = self._clock.monotonic()
            messages = self.monitors.judge(batch, ticks, skip=void)
            metrics.FIT_SECONDS.observe(self._clock.monotonic() - began_s)
            self._publish(message for message in messages if not (is_repeat and isinstance(message, Model)))
        while self.monitors.lost:
            group, count = self.monitors.lost.popitem()
            self._changed.add(group)  # so that no restore counts them again
            metrics.LOST_SLICES.inc(count)
            text = (
                "%d slices of %r were compacted away before the sidecar read them; no alert covers that time"
            )
            warn_rarely("lost slices", text, count, group)

    def _evict(self, group: str, offset: int) -> None:
        self._publish(self.monitors.evict(group))
        self._unsent.append((self._context.topics.models, group.encode(), None))
        self._store.delete(group, offset)
        self._changed.discard(group)

    def _publish(self, messages: Iterable[Message]) -> None:
        topics = self._context.topics
        for message in messages:
            topic = topics.models if isinstance(message, Model) else topics.alerts
            self._unsent.append((topic, message.group.encode(), _encode(message)))
            if not isinstance(message, Model):
                self._alerts.append(message)
                self._changed.add(message.group)


class Sidecar(Service):
    def __init__(self, config: Config, stop: Event, clients: Clients | None = None) -> None:
        super().__init__(config, stop, clients)
        self._senders = [Sender(Endpoint(url, config.alertmanager)) for url in config.alertmanager.urls]

    def connect(self, admin: Admin) -> EndOffsetPoller:
        prepare_topics(self.config, admin)
        warm_up()
        return EndOffsetPoller(self.config, admin, self.clock, [self.topics.slices], self.topics.of_sidecar)

    def make_stages(self, context: Context) -> list[Stage]:
        log.info("reading %s, writing %s", self.topics.slices, self.topics.alerts)
        topics, outboxes = self.topics, Outboxes()
        for sender in self._senders:
            self.spawn(partial(keep_sending, sender, outboxes, self.clock, self.stop))
        spec = TaskSpec(
            topics.slices, topics.outliers_group, topics.of_sidecar, partial(MonitorTask, context, outboxes)
        )
        return [TaskManager(context, spec, self.spawn, max_wait_s=0.1)]
