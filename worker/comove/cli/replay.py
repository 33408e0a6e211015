import sys
from argparse import Namespace

import msgspec

from comove.cli.inputs import file_slices
from comove.logs import log
from comove.pipeline.groups import Groups
from comove.settings import Settings

_to_lines = msgspec.json.Encoder().encode_lines


def main(args: Namespace, settings: Settings) -> None:
    groups = Groups(settings.rulebook())
    for group, new in file_slices(args.file, settings):
        sys.stdout.buffer.write(_to_lines(groups.push(group, new).deltas))
    if not any(tracker.ticks >= tracker.rules.min_ticks for tracker in groups.trackers.values()):
        log.warning("no group has min_ticks ticks; if its streams report at different times, give --tick")
