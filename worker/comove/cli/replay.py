import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable

import msgspec

from comove.cli.inputs import file_slices
from comove.logs import log
from comove.outliers.messages import Alert
from comove.pipeline.groups import Groups
from comove.pipeline.watch import Watch
from comove.settings import Settings

_to_lines = msgspec.json.Encoder().encode_lines


def main(args: Namespace, settings: Settings) -> None:
    groups = None if args.outliers and not settings.has_alpha else Groups(settings.rulebook())
    watches: dict[str, Watch] = {}
    ticks: Counter[str] = Counter()
    for name, new in file_slices(args.file, settings):
        ticks[name] += 1
        if groups is not None:
            _print(groups[name].push(new).families if args.families else groups[name].tracker.push(new))
        if args.outliers:
            if name not in watches:
                watches[name] = Watch(name, settings.outliers[name])
            _print([message for message in watches[name].push(new) if isinstance(message, Alert)])
    if max(ticks.values(), default=0) < 2:
        log.warning("the file gives no run of ticks; if its streams report at different times, give --tick")


def _print(messages: Iterable[msgspec.Struct]) -> None:
    sys.stdout.buffer.write(_to_lines(messages))
