from argparse import Namespace
from threading import Event

from comove.cli.service import serve
from comove.kafka.worker.service import Worker
from comove.settings import Settings
from comove.web.page import serving_page


def main(_: Namespace, settings: Settings) -> None:
    worker = Worker(settings, Event())
    with serving_page(settings):
        serve(worker, settings.http.listen)
