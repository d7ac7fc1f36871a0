"""The alerts and the dashboard, as the chart ships them."""

import json

import pytest
import yaml

from tests.lab import promtool
from tests.lab.grafana import DASHBOARD
from tests.lab.helm import CHART, Helm

PUSH = {"pushgateway": {"url": "http://gateway:9091"}}
DISAGREES = "RayDriftServiceDisagrees"


@pytest.fixture(params=["helm3", "helm4"])
def helm(request, tmp_path):
    return Helm(request.param, tmp_path)


def rules_of(helm, chart=CHART, **settings):
    values = PUSH | {"prometheusRule": {"enabled": True, **settings}}
    (resource,) = helm.render(values, chart=chart)["PrometheusRule"]
    return {rule["alert"]: rule for rule in resource["spec"]["groups"][0]["rules"]}


def test_the_prometheus_rule_is_the_plain_rules_narrowed_to_the_release(helm):
    settings = {"enabled": True, "labels": {"release": "prom"}, "alertLabels": {"team": "ml"}}
    settings["delays"] = {"RayDriftPersistent": "1h"}
    (resource,) = helm.render(PUSH | {"prometheusRule": settings})["PrometheusRule"]
    assert resource["metadata"]["labels"]["release"] == "prom"
    expected = yaml.safe_load(promtool.RULES.read_text())
    rules = {rule["alert"]: rule for rule in expected["groups"][0]["rules"]}
    for rule in rules.values():
        rule["expr"] = rule["expr"].replace('installation=~".+"', 'installation="ops.demo"')
        rule["labels"]["team"] = "ml"
        assert rule["expr"].count("raydrift_") == rule["expr"].count('{installation="ops.demo"')
    rules["RayDriftPersistent"]["for"] = "1h"
    rules["RayDriftNotRunning"]["labels"]["namespace"] = "ops"
    assert resource["spec"] == expected


def test_every_alert_takes_a_delay_and_can_be_left_out(helm):
    first, *others = names = [*rules_of(helm), DISAGREES]
    rules = rules_of(helm, delays=dict.fromkeys(names, "1m"), disabled=[first])
    assert {name: rule["for"] for name, rule in rules.items()} == dict.fromkeys(others, "1m")
    assert rules_of(helm, disabled=names) == {}


@pytest.mark.parametrize(
    ("settings", "is_on"),
    [
        ({}, False),
        ({"disabled": [DISAGREES]}, False),
        ({"delays": {DISAGREES: "2h"}}, True),
        ({"severities": {DISAGREES: "warning"}}, True),
        ({"severities": {DISAGREES: "warning"}, "disabled": [DISAGREES]}, False),
    ],
)
def test_a_service_that_disagrees_alerts_only_if_a_value_asks_for_that(helm, settings, is_on):
    assert (DISAGREES in rules_of(helm, **settings)) is is_on


def test_an_alerts_own_severity_beats_the_labels_of_all(helm):
    rules = rules_of(helm, alertLabels={"severity": "low"}, severities={"RayDriftFlapping": "page"})
    assert rules.pop("RayDriftFlapping")["labels"]["severity"] == "page"
    assert {rule["labels"]["severity"] for rule in rules.values()} == {"low"}


@pytest.mark.parametrize("pasted", ["", "#runbooks"])
def test_each_alert_links_to_its_section_of_the_runbooks(helm, pasted):
    page = "https://git.example/docs/runbooks.md?ref=main"
    for name, rule in rules_of(helm, runbookUrl=page + pasted).items():
        assert rule["annotations"]["runbook_url"] == f"{page}#{name.lower()}"


def test_null_stands_for_no_setting(helm):
    nothing = dict.fromkeys(["runbookUrl", "disabled", "severities", "delays"])
    assert rules_of(helm, **nothing) == rules_of(helm)


def test_the_dashboard_is_shipped_for_grafanas_sidecar(helm):
    values = {"dashboard": {"enabled": True, "namespace": "grafana"}}
    (configmap,) = (c for c in helm.render(values)["ConfigMap"] if "raydrift.json" in c["data"])
    assert configmap["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert configmap["metadata"]["namespace"] == "grafana"
    assert json.loads(configmap["data"]["raydrift.json"]) == DASHBOARD


def test_the_dashboard_links_to_your_copy_of_the_runbooks_and_is_otherwise_the_same(helm):
    page = "https://git.example/runbooks.md?ref=main&plain=0"
    values = {"dashboard": {"enabled": True}, "prometheusRule": {"runbookUrl": f"{page}#top"}}
    (configmap,) = (c for c in helm.render(values)["ConfigMap"] if "raydrift.json" in c["data"])
    link = {"type": "link", "title": "Runbooks", "icon": "doc", "url": page, "targetBlank": True}
    assert json.loads(configmap["data"]["raydrift.json"]) == DASHBOARD | {"links": [link]}
