"""What the Dockerfile says of the image, and the kernels that its build compiles."""

import json
import os
import re
import shlex
import subprocess
import sys
from functools import cache

from support.generated import ROOT

FOLDER = ROOT / "ops" / "image"
TELL_KERNELS = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
_TEXT = (ROOT / "Dockerfile").read_text().replace("\\\n", "")


def instructions(keyword):
    return re.findall(rf"^{keyword} (.*)", _TEXT, re.MULTILINE)


def _assignments(keyword):
    return dict(pair.split("=", 1) for line in instructions(keyword) for pair in shlex.split(line))


def kernels(output):
    return set(re.findall(r"\[cache\] data (?:loaded from|saved to) '(.*?)'", output))


@cache
def warm():
    """Compile as the build does, so that no process that is waited for has to. Gives the kernels."""
    command = [sys.executable, FOLDER / "warm.py"]
    return kernels(subprocess.check_output(command, env=os.environ | TELL_KERNELS, text=True))


ARGUMENTS = _assignments("ARG")
ENVIRONMENT = _assignments("ENV")
ENTRYPOINT = json.loads(*instructions("ENTRYPOINT"))
