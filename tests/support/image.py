"""What the Dockerfile says of the image."""

import json
import re
import shlex

from support.generated import ROOT

FOLDER = ROOT / "ops" / "image"
_TEXT = (ROOT / "Dockerfile").read_text().replace("\\\n", "")


def instructions(keyword):
    return re.findall(rf"^{keyword} (.*)", _TEXT, re.MULTILINE)


def _assignments(keyword):
    return dict(pair.split("=", 1) for line in instructions(keyword) for pair in shlex.split(line))


ARGUMENTS = _assignments("ARG")
ENVIRONMENT = _assignments("ENV")
ENTRYPOINT = json.loads(*instructions("ENTRYPOINT"))
