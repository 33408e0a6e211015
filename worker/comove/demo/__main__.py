"""`python -m comove.demo [GROUP ...]`: send the simulated fleet to the input topic of a real broker."""

from argparse import ArgumentParser
from threading import Event

from comove.cli.main import run_and_exit
from comove.cli.service import run_until_signalled
from comove.demo import fleet
from comove.kafka.errors import explained
from comove.kafka.feed import feed
from comove.logs import log
from comove.settings import Settings


def main() -> None:
    parser = ArgumentParser("python -m comove.demo", description="Send a simulated fleet to the input topic.")
    parser.add_argument(
        "groups", nargs="*", default=[fleet.GROUP], metavar="GROUP", help="a server room each"
    )
    parser.add_argument("--config", metavar="FILE", help="settings, in TOML")
    args, stop = parser.parse_args(), Event()

    def send(settings: Settings) -> None:
        log.info("sending the groups %r to %s", args.groups, settings.input.topics[0])
        with explained(settings.kafka):
            run_until_signalled(stop, lambda: feed(settings, fleet.live_readings(stop, args.groups)))

    run_and_exit(send, args.config, {})


if __name__ == "__main__":
    main()
