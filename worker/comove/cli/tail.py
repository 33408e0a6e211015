import sys
from argparse import Namespace
from fnmatch import fnmatchcase
from threading import Event

from comove.cli.words import Narrator, read_message
from comove.kafka.follow import follow
from comove.kafka.topics import Topics
from comove.settings import Settings


def main(args: Namespace, settings: Settings) -> None:
    narrator, topics = Narrator(), Topics(settings.name)
    for messages in follow(
        settings, [topics.deltas if args.deltas else topics.families, topics.alerts], args.from_start, Event()
    ):
        if args.group:
            messages = [
                message for message in messages if fnmatchcase(read_message(message).group, args.group)
            ]
        if args.json:
            sys.stdout.buffer.writelines(message + b"\n" for message in messages)
        else:
            sys.stdout.writelines(narrator.lines(messages))
        sys.stdout.flush()
