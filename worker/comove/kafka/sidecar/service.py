"""The sidecar's topics and its one stage."""

from functools import partial

from comove.kafka.broker import Broker
from comove.kafka.context import Context
from comove.kafka.owner import Duty
from comove.kafka.owners import Owners
from comove.kafka.service import Service, Stage
from comove.kafka.setup import prepare_topics
from comove.kafka.sidecar.watching import Watching
from comove.kafka.surveyor import Surveyor
from comove.logs import log


class Sidecar(Service):
    def connect(self, broker: Broker) -> Surveyor:
        prepare_topics(self.settings, broker)
        return Surveyor(self.settings, broker, [self.topics.slices], self.topics.of_sidecar)

    def stages(self, context: Context) -> list[Stage]:
        log.info("reading %s, writing %s", self.topics.slices, self.topics.alerts)
        topics = self.topics
        duty = Duty(topics.slices, topics.outliers_group, topics.of_sidecar, partial(Watching, context))
        return [Owners(context, duty, self.spawn, patience=0.1)]
