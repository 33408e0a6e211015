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
        messages = groups[group].push(new).families if args.families else groups[group].tracker.push(new)
        sys.stdout.buffer.write(_to_lines(messages))
    if not any(group.tracker.ticks >= group.tracker.rules.min_ticks for group in groups.values()):
        log.warning("no group has min_ticks ticks; if its streams report at different times, give --tick")
