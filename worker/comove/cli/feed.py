from argparse import Namespace

from comove.files.read import read
from comove.kafka.errors import explained
from comove.kafka.feed import send_all
from comove.logs import log
from comove.payloads.writing import in_time_order
from comove.settings import Settings


def main(args: Namespace, settings: Settings) -> None:
    with explained(settings.kafka):
        count = send_all(settings, in_time_order(read(args.file, settings.file)))
    log.info("sent %d messages to %s", count, settings.input.topics[0])
