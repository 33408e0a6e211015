import os
import subprocess
import sys

import pytest


@pytest.fixture
def comove(tmp_path):
    """Run the command line in a folder of its own."""

    def run(*arguments, stdin="", **environment):
        command = [sys.executable, "-m", "comove", *map(str, arguments)]
        options = {"cwd": tmp_path, "env": os.environ | environment, "capture_output": True, "text": True}
        return subprocess.run(command, input=stdin, **options)

    return run
