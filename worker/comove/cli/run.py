from argparse import Namespace
from threading import Event

from comove.cli.service import run_until_signalled
from comove.kafka.worker import Worker
from comove.settings import Settings
from comove.web.server import serving


def main(_: Namespace, settings: Settings) -> None:
    stop = Event()
    worker = Worker(settings, stop)
    with serving(settings.http.listen, worker):
        run_until_signalled(stop, worker.run)
    worker.raise_failure()
