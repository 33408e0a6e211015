"""The second stage on Kafka: one shard's loop of reading routed batches, closing ticks and committing."""

from collections.abc import Iterable, Iterator

from comove.config.groups import GroupConfigs
from comove.kafka.client.errors import KafkaError
from comove.kafka.client.protocols import Record, offset_of, partitions_of
from comove.kafka.runtime.context import Context, TaskClients
from comove.kafka.runtime.metrics import COMMIT_SECONDS
from comove.kafka.runtime.tasks import CommittedPosition
from comove.kafka.runtime.turns import TURNS
from comove.kafka.worker.checkpoints import CheckpointStore, SnapshotSchedule
from comove.kafka.worker.dead_letters import DeadLetters
from comove.kafka.worker.metrics import ShardMetrics
from comove.kafka.worker.publisher import Publisher
from comove.pipeline.fairness import ClusterMemory
from comove.pipeline.limits import Excess
from comove.pipeline.output import Output
from comove.pipeline.repartition import RoutedBatch
from comove.pipeline.serde import from_bytes
from comove.pipeline.shard import Shard
from comove.pipeline.watermarks import EndOffsets

_READ_FOR_S = 0.1  # before ticks are closed, while batches keep coming
_OVERLOADED_READ_FOR_S = 0.5  # while ticks are left over, so that no group's batches queue behind those
_IDLE_WAIT_S = 0.25  # for a batch, before looking for new end offsets
_DORMANT_WAIT_S = 3.0  # instead, while only a batch or an eviction can give the shard work
_TRACK_FOR_S = 0.2  # before a commit, while ticks keep closing

# The least time between two commits.
_COMMIT_PAUSE_S = 0.02  # when there is output
_QUIET_COMMIT_PAUSE_S = 1.0  # when batches were read but nothing came of them
_BACKLOG_COMMIT_PAUSE_S = 2.0

_BACKLOG = 5_000  # readings of one input partition


class ShardTask:
    def __init__(
        self,
        context: Context,
        group_configs: GroupConfigs,
        clients: TaskClients,
        memory: ClusterMemory | None = None,
    ) -> None:
        config, topics = context.config, context.topics
        self._context, self._transaction, self._consumer = context, clients.transaction, clients.consumer
        self._clock = context.clock
        self._dead_letters = DeadLetters(topics, config.partitions, clients)
        self._shard = Shard(
            group_configs,
            config.align,
            config.limits,
            self._refuse,
            memory=memory,
            max_record_bytes=context.max_record_bytes,
        )
        self._store = CheckpointStore(context, clients)
        self._publisher = Publisher(topics, clients.transaction, self._shard)
        self._snapshots = SnapshotSchedule(self._shard, self._clock)
        self._end_offsets: EndOffsets | None = None

        self._store.restore(self._shard)
        self._metrics = ShardMetrics(clients.shard, self._shard, self._clock)
        self._emit(self._shard.resume(self._store.stored_slices))
        self._commit()
        self._consumer.start(self._shard.position)

    def step(self) -> None:
        """Read, close ticks and commit. In a backlog the last two are put off, being cheaper in bulk."""
        self._read_batches()
        self._observe_end_offsets()
        may_put_off = self._since_commit_s < _BACKLOG_COMMIT_PAUSE_S and self._is_behind
        if not may_put_off or self._must_close_ticks:
            self._close_ticks()
        if (not may_put_off or self._must_commit) and self._is_worth_a_commit:
            self._commit()

    def finish(self) -> None:
        if self._has_news:
            self._commit()

    def close(self) -> None:
        self._metrics.close()
        self._shard.groups.close()

    @property
    def _must_close_ticks(self) -> bool:
        """The buffer of open readings is full, or the last step left ticks that could close."""
        return self._shard.aligner.should_flush or self._shard.has_ticks_left

    @property
    def _must_commit(self) -> bool:
        """The transaction has had its share of tracking, or a snapshot is needed."""
        return self._shard.has_ticks_left or self._needs_snapshot

    @property
    def _needs_snapshot(self) -> bool:
        """A restore from an earlier snapshot would refuse readings past a limit a second time."""
        return self._snapshots.is_due or self._dead_letters.has_excess or self._shard.aligner.needs_snapshot

    @property
    def _is_worth_a_commit(self) -> bool:
        """Output is committed promptly. A position that has merely moved can wait longer."""
        has_output = self._transaction.is_open or self._dead_letters.has_any
        return self._has_news and self._since_commit_s >= (
            _COMMIT_PAUSE_S if has_output else _QUIET_COMMIT_PAUSE_S
        )

    @property
    def _has_news(self) -> bool:
        return self._transaction.is_open or self._shard.position != self.committed.position

    @property
    def _since_commit_s(self) -> float:
        return self._clock.monotonic() - self._committed_at

    @property
    def _is_behind(self) -> bool:
        """Whether some input partition has a backlog."""
        positions, ends = self._shard.aligner.watermarks.positions, self._context.end_offsets.latest.ends
        most = _BACKLOG / self._shard.density
        return any(end - positions.get(source, 0) > most for source, end in ends.items())

    @property
    def _wait_s(self) -> float:
        """How long to wait for a batch."""
        aligner = self._shard.aligner
        if self._shard.has_ticks_left or self._transaction.is_open or self._since_commit_s < _COMMIT_PAUSE_S:
            return _COMMIT_PAUSE_S / 4
        has_open_readings = len(aligner.buffer.table) or len(aligner.spilled.table)
        return _IDLE_WAIT_S if has_open_readings or self._has_news else _DORMANT_WAIT_S

    def _read_batches(self) -> None:
        if first := self._consumer.poll(1, self._wait_s):
            for record in TURNS.each(self._records_from(first)):
                batch = from_bytes(record.value() or b"", RoutedBatch)
                self._dead_letters.add(*self._shard.process(offset_of(record), batch, self._clock.time_ns()))

    def _records_from(self, records: list[Record]) -> Iterator[Record]:
        """All that has come, but it stops in time to close ticks, and as soon as the buffer fills."""
        read_for_s = _OVERLOADED_READ_FOR_S if self._shard.has_ticks_left else _READ_FOR_S
        until, aligner = self._clock.monotonic() + read_for_s, self._shard.aligner
        was_full = aligner.should_flush
        while records:
            yield from records
            reads_on = self._clock.monotonic() < until and aligner.should_flush == was_full
            records = self._consumer.poll(2) if reads_on else []

    def _observe_end_offsets(self) -> None:
        if (end_offsets := self._context.end_offsets.latest) is not self._end_offsets:
            self._end_offsets = end_offsets
            with TURNS:
                self._shard.aligner.watermarks.observe_end_offsets(end_offsets, self._clock.time_ns())
                if self._snapshots.is_affordable or self._snapshots.is_due:  # as an eviction needs a snapshot
                    self._emit(self._shard.evict_silent())
                self._metrics.show(end_offsets)

    def _close_ticks(self) -> None:
        aligner, context = self._shard.aligner, self._context
        self._shard.has_ticks_left = False
        if aligner.complete() is None:
            return
        try:  # a partition added a moment ago may hold readings of these ticks
            aligner.watermarks.expect(partitions_of(context.admin, context.config.input.topics))
        except KafkaError:
            return
        if (watermarks := aligner.complete()) is not None:
            began = self._clock.monotonic()

            def time_used() -> float:
                return (self._clock.monotonic() - began) / _TRACK_FOR_S

            outputs = self._shard.close(watermarks, self._store.spilled, time_used)
            since = self._clock.thread_time()
            # Costly ticks are spent in kernels, which can use another core.
            for output in outputs if self._shard.has_costly_groups else TURNS.each(outputs):
                self._emit([output])
                before, since = since, self._clock.thread_time()
                self._metrics.ticked(output, since - before)

    def _emit(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._publisher.publish(output)
            self._snapshots.is_forced |= output.needs_snapshot

    def _refuse(self, excess: Excess) -> None:
        self._dead_letters.refuse(excess, self._shard.position)

    def _commit(self) -> None:
        """Output, state and position become visible in one step."""
        with COMMIT_SECONDS.time():
            with TURNS:
                self._publisher.finish()
            self._dead_letters.finish(self._shard)
            if self._needs_snapshot:
                self._snapshots.take(self._store.write_snapshot)
            self._store.write_checkpoint(self._shard)
            self._transaction.commit()
        self._publisher.committed()
        self._dead_letters.committed()
        self._metrics.committed()
        checkpoint = self._store.checkpoint
        self.committed: CommittedPosition = CommittedPosition(
            checkpoint.position, str(checkpoint.snapshot_at), checkpoint.needed_from
        )
        self._committed_at: float = self._clock.monotonic()
