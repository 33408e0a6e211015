import logging
from argparse import Namespace

from comove.errors import SettingsError
from comove.kafka.check import Check
from comove.logs import log
from comove.settings import Settings


def main(_: Namespace, settings: Settings) -> None:
    log.setLevel(logging.ERROR)  # the findings say it all
    faults = 0
    for subject, is_fine, text in Check(settings).findings():
        print(f"{'ok' if is_fine else 'FIX':<4} {subject:<13}{text}", flush=True)
        faults += not is_fine
    if faults:
        raise SettingsError(f"{faults} to fix")
