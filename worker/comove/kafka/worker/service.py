"""The worker's topics and stages."""

from functools import partial
from threading import Event

from comove.kafka.broker import Broker
from comove.kafka.context import Context
from comove.kafka.decoding import input_decoder
from comove.kafka.owner import Duty
from comove.kafka.owners import Owners
from comove.kafka.service import Service, Stage
from comove.kafka.setup import prepare_input, prepare_topics
from comove.kafka.surveyor import Surveyor
from comove.kafka.worker.packer import Packer
from comove.kafka.worker.router import Router
from comove.kafka.worker.tracking import Tracking
from comove.logs import log
from comove.pipeline.warm import warm_up
from comove.settings import Settings


class Worker(Service):
    def __init__(self, settings: Settings, stop: Event) -> None:
        super().__init__(settings, stop)
        self._rulebook = settings.rulebook()
        self._packer = Packer(settings, input_decoder(settings))

    def run(self) -> None:
        warm_up(self._rulebook)
        super().run()

    def connect(self, broker: Broker) -> Surveyor:
        prepare_topics(self.settings, broker)
        prepare_input(self.settings, self.clients, broker)
        return Surveyor(self.settings, broker, self.settings.input.topics, self.topics.of_worker)

    def stages(self, context: Context) -> list[Stage]:
        log.info("reading %s, writing %s", ", ".join(self.settings.input.topics), self.topics.deltas)
        topics, restore = self.topics, partial(Tracking, context, self._rulebook)
        duty = Duty(topics.routed, topics.track_group, topics.of_worker.keys() - {topics.routed}, restore)
        return [Router(context, self._packer, self.stop), Owners(context, duty, self.spawn, patience=0)]
