"""Files that are committed although a script writes them."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def assert_current(script, folder, scratch):
    subprocess.run([sys.executable, ROOT / script, scratch], check=True)
    fresh, kept = (
        {p.name: p.read_text() for p in where.glob("*.json")} for where in (scratch, ROOT / folder)
    )
    assert fresh and fresh == kept, f"run `python {script}`"
