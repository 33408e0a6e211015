import sys
from argparse import Namespace

from comove.errors import ComoveError
from comove.kafka.errors import explained
from comove.kafka.setup import reset
from comove.settings import Settings


def main(args: Namespace, settings: Settings) -> None:
    if not (args.yes or args.offsets_only):
        warning = f"This deletes the state, output and dead letters of {settings.name!r} for good."
        if not sys.stdin.isatty():
            raise ComoveError(f"{warning} To go on, add --yes.")
        if input(f"{warning} Type its name to go on: ") != settings.name:
            raise ComoveError("nothing was deleted")
    with explained(settings.kafka):
        deleted = reset(settings, args.offsets_only)
    print(f"deleted {', '.join(deleted)}" if deleted else "there was nothing to delete")
