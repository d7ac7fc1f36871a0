"""Writes the dashboard and the alerting rules, and the chart's copies of them."""

import argparse
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.alerts import rules_file
from dashboards.layout import build

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a file is out of date")
    check = parser.parse_args().check
    board = JSONEncoder(sort_keys=True, indent=2).encode(build()) + "\n"
    files = {
        "dashboards/raydrift.json": board,
        "chart/files/raydrift.json": board,
        "dashboards/alerts.yaml": rules_file(with_opt_in=False),
        "chart/files/alerts.yaml": rules_file(with_opt_in=True),
    }
    for name, content in files.items():
        if not check:
            (ROOT / name).write_text(content)
        elif (ROOT / name).read_text() != content:
            sys.exit(f"{name} is out of date; run `make generate`.")


if __name__ == "__main__":
    main()
