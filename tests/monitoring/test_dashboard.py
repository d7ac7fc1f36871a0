"""The dashboard's structure, and its queries on made-up series. Its rendering is not tested."""

import re

import pytest
import yaml

from dashboards import runbooks
from tests.lab import promtool
from tests.lab.grafana import DASHBOARD, PANELS, RUNBOOKS, VARIABLES, fill, query_of

CLUSTER = {
    "installation": "i",
    "rayservice_namespace": "ml",
    "rayservice": "llm",
    "raycluster": "a",
}
ONE_SERVICE = ("service_state", CLUSTER, "1x40")


def test_the_first_screen_is_three_numbers_and_one_table():
    first_screen = [title for title, panel in PANELS.items() if panel["gridPos"]["y"] < 18]
    assert first_screen == ["Managed", "Drifting", "Last working run", "Needs someone"]


def test_no_two_panels_share_an_id():
    ids = [panel["id"] for panel in DASHBOARD["panels"]]
    assert sorted(ids) == sorted(set(ids))


def test_every_selector_obeys_the_choice_of_cluster():
    targets = [target for panel in PANELS.values() for target in panel["targets"]]
    for target in [*targets, *DASHBOARD["annotations"]["list"]]:
        assert not re.findall(r'raydrift_\w+\b(?!{cluster=~"\$cluster")', target["expr"])


def test_every_panel_explains_itself():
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
    series.append(ONE_SERVICE)
    query = query_of("Patches", interval=f"{step}m", range="1h")
    total = f"sum_over_time(({query})[40m:{step}m])"
    test = {"expr": total, "eval_time": "40m", "exp_samples": [{"labels": "{}", "value": 5}]}
    promtool.check(tmp_path, series, {}, promql_expr_test=[test])


def test_patches_are_still_counted_after_one_from_a_fast_clock(tmp_path):
    series = [("patch_timestamp_seconds", CLUSTER, "7200 stale _x3 300 stale _x3 600 stale")]
    series.append(ONE_SERVICE)
    total = f"sum_over_time(({query_of('Patches', interval='1m', range='1h')})[15m:1m])"
    test = {"expr": total, "eval_time": "15m", "exp_samples": [{"labels": "{}", "value": 3}]}
    promtool.check(tmp_path, series, {}, promql_expr_test=[test])


def test_a_patch_is_marked_at_its_own_time_even_if_it_fell_between_two_steps(tmp_path):
    (marks,) = DASHBOARD["annotations"]["list"]
    assert marks["enable"] is True
    assert marks["useValueForTime"] is True
    series = [("patch_timestamp_seconds", CLUSTER | {"job": j}, "_ _ 95 stale") for j in "ab"]
    mark = {"labels": promtool.selector("", CLUSTER), "value": 95_000}
    tests = [
        {"expr": fill(marks["expr"], interval="10m"), "eval_time": time, "exp_samples": samples}
        for time, samples in (("10m", [mark]), ("20m", []))
    ]
    promtool.check(tmp_path, series, {}, promql_expr_test=tests)


def test_each_alert_has_its_runbook_in_the_dashboard():
    rules = yaml.safe_load(promtool.RULES.read_text())["groups"][0]["rules"]
    assert {rule["alert"] for rule in rules} <= {panel["title"] for panel in RUNBOOKS.values()}


@pytest.mark.parametrize("title", ["Needs someone", "Every problem"])
def test_what_to_do_names_a_runbooks_panel_and_opens_it(title):
    overrides = PANELS[title]["fieldConfig"]["overrides"]
    (column,) = (each for each in overrides if each["matcher"]["options"] == "What to do")
    settings = {each["id"]: each["value"][0] for each in column["properties"]}
    titles = {number: {"text": panel["title"]} for number, panel in RUNBOOKS.items()}
    assert settings["mappings"]["options"] == titles
    assert settings["links"]["url"] == "/d/${__dashboard.uid}?viewPanel=${__value.raw}"


def test_each_link_in_a_runbook_leads_to_a_panel_or_is_a_whole_url():
    panels = {runbooks.address(number) for number in RUNBOOKS}
    for panel in RUNBOOKS.values():
        targets = re.findall(r"\]\((?!https://)([^)]*)\)", panel["options"]["content"])
        assert set(targets) <= panels


def test_grafana_fills_no_variable_into_a_runbooks_commands():
    for panel in RUNBOOKS.values():
        assert not set(re.findall(r"\${?(\w+)", panel["options"]["content"])) & set(VARIABLES)


def test_the_page_is_cut_at_its_headings_and_code_is_left_as_it_is():
    code = "```sh\n# no heading\necho '[a](b)'\n```"
    page = f"# All\nFirst.\n## `down`\n{code}\n## Other\n[See\n`down`](#down), [this](spec.md#x).\n"
    _, down, other = runbooks.split(page)
    assert down == (101, "down", f"{code}\n\n---\n\nFirst.")
    assert other.text.startswith(
        "[See\n`down`](d/${__dashboard.uid}?viewPanel=101), this (`docs/spec.md#x`)."
    )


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
    test = {"expr": query_of("Workers", range="1h"), "exp_samples": [{"labels": "{}", "value": 6}]}
    promtool.check(tmp_path, [*series, ONE_SERVICE], {}, promql_expr_test=[test])


@pytest.mark.parametrize(("cluster", "gpus"), [(".*", []), ("east", [2])])
def test_services_of_one_name_in_two_clusters_are_never_summed(tmp_path, cluster, gpus):
    series = [
        (metric, CLUSTER | {"cluster": name}, count)
        for name, count in (("east", "2"), ("west", "3"))
        for metric in ("gpus", "service_state")
    ]
    samples = [{"labels": "{}", "value": value} for value in gpus]
    test = {"expr": query_of("GPUs", range="1h", cluster=cluster), "exp_samples": samples}
    promtool.check(tmp_path, series, {}, promql_expr_test=[test])
