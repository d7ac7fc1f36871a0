"""The dashboard's structure, and its queries on made-up series. Its rendering is not tested."""

import pytest
import yaml

from tests.lab import promtool
from tests.lab.grafana import DASHBOARD, PANELS, VARIABLES, fill, query_of

CLUSTER = {
    "installation": "i",
    "rayservice_namespace": "ml",
    "rayservice": "llm",
    "raycluster": "a",
}


def test_every_panel_explains_itself():
    assert list(VARIABLES) == ["datasource", "installation", "namespace", "service", "runbooks"]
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


def test_patches_are_still_counted_after_one_from_a_fast_clock(tmp_path):
    series = [("patch_timestamp_seconds", CLUSTER, "7200 stale _x3 300 stale _x3 600 stale")]
    total = f"sum_over_time(({query_of('Patches', interval='1m')})[15m:1m])"
    test = {"expr": total, "eval_time": "15m", "exp_samples": [{"labels": "{}", "value": 3}]}
    promtool.check(tmp_path, series, {}, promql_expr_test=[test])


def test_a_patch_is_marked_at_its_own_time_even_if_it_fell_between_two_steps(tmp_path):
    (marks,) = DASHBOARD["annotations"]["list"]
    assert (marks["enable"], marks["useValueForTime"]) == (True, True)
    series = [("patch_timestamp_seconds", CLUSTER | {"job": j}, "_ _ 95 stale") for j in "ab"]
    mark = {"labels": promtool.selector("", CLUSTER), "value": 95_000}
    tests = [
        {"expr": fill(marks["expr"], interval="10m"), "eval_time": time, "exp_samples": samples}
        for time, samples in (("10m", [mark]), ("20m", []))
    ]
    promtool.check(tmp_path, series, {}, promql_expr_test=tests)


def test_each_alerts_runbook_is_linked_from_one_panel():
    rules = yaml.safe_load(promtool.RULES.read_text())["groups"][0]["rules"]
    links = [link["url"] for panel in PANELS.values() for link in panel.get("links", ())]
    assert sorted(links) == sorted("${runbooks:raw}#" + rule["alert"].lower() for rule in rules)


def test_each_value_of_a_table_has_a_column():
    for panel in (each for each in PANELS.values() if each["type"] == "table"):
        columns = panel["transformations"][-1]["options"]["renameByName"]
        values = {f"Value #{target['refId']}" for target in panel["targets"]}
        assert values <= set(columns) or len(values) == 1


def test_an_autoscaled_group_counts_as_desiring_its_minimum(tmp_path):
    series = [
        ("desired_replicas", CLUSTER | {"group": group, "field": field}, str(count))
        for group, field, count in [
            ("fixed", "replicas", 4),
            ("fixed", "minReplicas", 1),
            ("autoscaled", "minReplicas", 2),
            ("autoscaled", "maxReplicas", 9),
        ]
    ]
    test = {"expr": query_of("Workers"), "exp_samples": [{"labels": "{}", "value": 6}]}
    promtool.check(tmp_path, series, {}, promql_expr_test=[test])


def test_a_namespace_that_cannot_be_read_is_a_cause(tmp_path):
    dark = {"installation": "i", "rayservice_namespace": "ml"}
    series = [("read_failed", dark, "1"), ("read_failed", {"installation": "i"}, "0")]
    row = {"labels": promtool.selector("", dark | {"what": "cannot be read"}), "value": 1}
    test = {"expr": query_of("Why"), "exp_samples": [row]}
    promtool.check(tmp_path, series, {}, promql_expr_test=[test])
