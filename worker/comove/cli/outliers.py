from argparse import Namespace
from threading import Event

from comove.cli.service import serve
from comove.kafka.sidecar.service import Sidecar
from comove.settings import Settings


def main(_: Namespace, settings: Settings) -> None:
    serve(Sidecar(settings, Event()), settings.outliers_http.listen)
