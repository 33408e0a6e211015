"""`comove`: parse the flags, load the settings, run the command, and report its failure."""

import gc
import logging
import os
import sys
from importlib import import_module

from comove.cli.parser import build_parser, settings_given
from comove.errors import ComoveError
from comove.logs import log
from comove.settings import load_settings

_OBJECTS_PER_COLLECTION = 100_000  # at the usual 700, every batch of records sets off several
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as shells report those signals


def main() -> None:
    parser = build_parser()
    args = parser.parse_args()
    if args.version:
        print(import_module("importlib.metadata").version("comove"))
        return
    if not args.command:
        parser.exit(2, parser.format_help())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    status = 0
    try:
        settings = load_settings(args.config, settings_given(args))
        import_module(f"comove.cli.{args.command}").main(args, settings)
        sys.stdout.flush()
    except ComoveError as error:
        print(f"comove: {error}", file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        status = _PIPE_CLOSED
    except Exception:
        log.exception("comove failed; this is a bug")
        status = 1
    os._exit(status)  # a Kafka client whose broker is away would hold up an ordinary exit
