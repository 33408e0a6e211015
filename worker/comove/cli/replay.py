import sys
from argparse import Namespace
from collections.abc import Iterable
from functools import cache

import msgspec

from comove.cli.inputs import file_slices
from comove.logs import log
from comove.outliers.messages import Alert
from comove.pipeline.groups import Groups
from comove.settings import Settings

_to_lines = msgspec.json.Encoder().encode_lines


def main(args: Namespace, settings: Settings) -> None:
    groups = None if args.outliers and not settings.has_alpha else Groups(settings.rulebook())
    report = None
    if args.report is not None:
        from comove.web.report import Report  # slow to import

        report = Report(args.report, args.file)
    if args.outliers:
        from comove.pipeline.watch import Watch  # likewise

        watch = cache(lambda group: Watch(group, settings.outliers[group]))
    for name, new in file_slices(args.file, settings):
        outcome, fit = None, []
        if groups is not None and (args.families or report):
            outcome = groups[name].push(new)
            _print(outcome.families if args.families else ())
        elif groups is not None:
            _print(groups[name].tracker.push(new))
        if args.outliers:
            fit = watch(name).push(new)
            _print([message for message in fit if isinstance(message, Alert)])
        if report:
            report.note(name, new, outcome, fit)
    if groups is not None and all(g.tracker.ticks < g.tracker.rules.min_ticks for g in groups.values()):
        log.warning("no group has min_ticks ticks; if its streams report at different times, give --tick")
    if report:
        report.write(has_alerts=args.outliers)
        log.info("the report is in %s", args.report)


def _print(messages: Iterable[msgspec.Struct]) -> None:
    sys.stdout.buffer.write(_to_lines(messages))
