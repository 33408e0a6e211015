"""Write the dashboards as JSON: `python ops/grafana/generate.py [FOLDER]`."""

import sys
from pathlib import Path

import findings
import health
from grafana_foundation_sdk.cog.encoder import JSONEncoder

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    for dashboard in health.DASHBOARD, findings.DASHBOARD:
        text = JSONEncoder(sort_keys=True, indent=2).encode(dashboard)
        (folder / f"{dashboard.uid}.json").write_text(text + "\n")
