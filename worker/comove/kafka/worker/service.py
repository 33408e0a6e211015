"""The worker's topics and stages."""

from functools import partial
from threading import Event

from comove.config.load import Config
from comove.kafka.client.protocols import Admin, Clients
from comove.kafka.input import input_decoder
from comove.kafka.runtime.context import Context
from comove.kafka.runtime.end_offsets import EndOffsetPoller
from comove.kafka.runtime.same_input import wait_for_same_input, watch_for_other_input
from comove.kafka.runtime.service import Service, Stage
from comove.kafka.runtime.tasks import TaskManager, TaskSpec
from comove.kafka.topics import Topics, prepare_input, prepare_topics
from comove.kafka.worker.batcher import Batcher
from comove.kafka.worker.router import Router
from comove.kafka.worker.task import ShardTask
from comove.logs import log
from comove.pipeline.fairness import ClusterMemory
from comove.pipeline.shard import warm_up


class Worker(Service):
    def __init__(self, config: Config, stop: Event, clients: Clients | None = None) -> None:
        super().__init__(config, stop, clients)
        self.topics = Topics(config.name, config.is_tuned)
        self._group_configs = config.group_configs()
        self._decode = input_decoder(config)
        self._batcher = Batcher(config, self._decode)

    def run(self) -> None:
        self._decode([], [])  # which compiles or loads its kernels
        warm_up()
        super().run()

    def connect(self, admin: Admin) -> EndOffsetPoller:
        prepare_topics(self.config, admin, self.config.is_tuned)
        prepare_input(self.config, self.clients, admin)
        return EndOffsetPoller(
            self.config, admin, self.clock, self.config.input.topics, self.topics.of_worker
        )

    def make_stages(self, context: Context) -> list[Stage]:
        wait_for_same_input(context, self.stop)
        self.spawn(partial(watch_for_other_input, context, self.stop))
        log.info("reading %s, writing %s", ", ".join(self.config.input.topics), self.topics.deltas)
        memory = ClusterMemory(self.config.limits.cluster_memory)
        topics, restore = self.topics, partial(ShardTask, context, self._group_configs, memory=memory)
        spec = TaskSpec(
            topics.routed, topics.track_group, sorted(topics.of_worker.keys() - {topics.routed}), restore
        )
        return [
            Router(context, self._batcher, self.stop),
            TaskManager(context, spec, self.spawn, max_wait_s=0),
        ]
