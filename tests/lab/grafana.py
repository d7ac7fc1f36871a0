"""Reads the generated dashboard, and fills in its variables as Grafana would."""

import json
import re

from tests.lab.tools import ROOT

DASHBOARD = json.loads((ROOT / "dashboards" / "raydrift.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if "targets" in panel}
RUNBOOKS = {str(panel["id"]): panel for panel in DASHBOARD["panels"] if panel["type"] == "text"}
VARIABLES = {each["name"]: each for each in DASHBOARD["templating"]["list"]}


def fill(expression, **chosen):
    values = {name: variable.get("allValue") for name, variable in VARIABLES.items()} | chosen
    return re.sub(r"\$(?:__)?([a-z]+)", lambda found: values[found[1]], expression)


def query_of(title, target=0, **chosen):
    return fill(PANELS[title]["targets"][target]["expr"], **chosen)
