"""Unit tests for `promtool test rules`, with one sample a minute."""

import json
import subprocess

from tests.lab.tools import ROOT, tool

RULES = ROOT / "dashboards" / "alerts.yaml"
# What scraping adds to a pushed series, with and without honor_labels.
SCRAPED = {
    "honor_labels": {"job": "raydrift", "namespace": "monitoring"},
    "renamed": {
        "job": "gw",
        "exported_job": "raydrift",
        "instance": "gw:9091",
        "namespace": "monitoring",
    },
}


def selector(name, labels):
    return (
        name + "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"
    )


def check(folder, series, scraped, rules=RULES, **tests):
    """`series` is a list of metric, labels and values in promtool's notation."""
    inputs = [
        {"series": selector(f"raydrift_{name}", scraped | labels), "values": values}
        for name, labels, values in series
    ]
    test = {"interval": "1m", "input_series": inputs, **tests}
    file = folder / "rules.test.yaml"
    file.write_text(
        json.dumps({"rule_files": [str(rules)], "evaluation_interval": "1m", "tests": [test]})
    )
    command = [tool("promtool"), "test", "rules", file]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
