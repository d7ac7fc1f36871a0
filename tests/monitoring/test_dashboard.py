"""The dashboard's structure, and its queries on made-up series. Its rendering is not tested."""

import pytest

from tests.lab import promtool
from tests.lab.grafana import DASHBOARD, PANELS, VARIABLES, query_of

CLUSTER = {
    "installation": "i",
    "rayservice_namespace": "ml",
    "rayservice": "llm",
    "raycluster": "a",
}


def test_every_panel_explains_itself():
    assert list(VARIABLES) == ["datasource", "installation", "namespace", "service"]
    assert (
        len({panel["id"] for panel in DASHBOARD["panels"]})
        == len(PANELS)
        == len(DASHBOARD["panels"])
    )
    top = [title for title, panel in PANELS.items() if panel["gridPos"]["y"] == 0]
    assert top == ["Managed", "Drifting", "Held", "Invalid", "Last success"]
    for panel in PANELS.values():
        defaults = panel["fieldConfig"]["defaults"]
        assert panel["description"]
        assert defaults["unit"]
        assert defaults["thresholds"]["steps"]
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
        assert all(target["legendFormat"] for target in panel["targets"])
        assert {each["datasource"]["uid"] for each in [panel, *panel["targets"]]} == {
            "${datasource}"
        }


@pytest.mark.parametrize("step", [1, 2, 5, 20])
def test_each_patch_is_counted_once_at_any_step(tmp_path, step):
    """Five patches: each is scraped several times, and two jobs scrape the gateway."""
    series = [
        (
            "patch_timestamp_seconds",
            CLUSTER | {"job": job},
            "_ 60x2 240x2 420x1 stale _x4 840x2 stale",
        )
        for job in "ab"
    ]
    series.append(("patch_timestamp_seconds", CLUSTER | {"raycluster": "b"}, "_x5 300x3 stale"))
    query = query_of("Patches", interval=f"{step}m")
    total = f"sum_over_time(({query})[40m:{step}m])"
    test = {"expr": total, "eval_time": "40m", "exp_samples": [{"labels": "{}", "value": 5}]}
    promtool.check(tmp_path, series, {}, promql_expr_test=[test])
