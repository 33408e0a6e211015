import signal
import subprocess
import sys

import msgspec

from comove import Born
from comove.cli.words import Narrator


def test_the_demo_tells_of_clusters_and_families_until_ctrl_c():
    command = [sys.executable, "-m", "comove", "demo"]
    awaited = {"born", "growing", "parted", "family", "ALERT"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        for line in demo.stdout:
            awaited -= set(line.split()[3:4])
            if not awaited:
                break
        demo.send_signal(signal.SIGINT)
        _, errors = demo.communicate(timeout=30)
    assert (awaited, demo.returncode) == (set(), 0)
    assert "Traceback" not in errors


def test_names_stay_text_on_a_terminal():
    born = Born("g\n", 0, 0, "id", 0, 0, 1, 2, ("\x1b[2J", "ü"))
    (line,) = Narrator().lines([msgspec.json.encode(born)])
    assert line == "1970-01-01 00:00:00  g\\n  born     \\x1b[2J, ü have moved together for 1 ticks\n"
