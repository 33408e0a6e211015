from argparse import Namespace
from threading import Event

from comove.cli.service import serve
from comove.kafka.worker.service import Worker
from comove.settings import Settings


def main(_: Namespace, settings: Settings) -> None:
    serve(Worker(settings, Event()), settings.http.listen)
