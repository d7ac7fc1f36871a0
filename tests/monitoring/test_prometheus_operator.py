"""The rules under what kube-prometheus-stack and the Prometheus Operator do to them.

Neither runs here: each test sets up the same behaviour on the real Prometheus and Alertmanager.
"""

import json
import re
from contextlib import ExitStack

import pytest
import yaml

from tests.lab import promtool
from tests.lab import proxy as faults
from tests.lab.helm import Helm
from tests.lab.monitoring import alertmanager, prometheus
from tests.lab.process import wait_until

OWN = {"installation": "ops.demo"}
SERVICE = OWN | {"rayservice_namespace": "ml", "rayservice": "llm", "raycluster": "a"}


def test_every_alert_arrives_although_lone_info_alerts_are_muted(tmp_path):
    """Each fires alone in its namespace. The control is an `info` alert, which must not arrive."""
    shipped = yaml.safe_load(promtool.RULES.read_text())["groups"][0]["rules"]
    severities = {rule["alert"]: rule["labels"]["severity"] for rule in shipped}
    rules = [
        {"alert": name, "expr": "vector(1)", "labels": {"severity": severity, "namespace": name}}
        for name, severity in ({"Control": "info"} | severities).items()
    ]
    lone_info = 'ALERTS{severity="info"} unless on (namespace) ALERTS{severity=~"warning|critical"}'
    rules.append({"alert": "InfoInhibitor", "expr": f"count by (namespace) ({lone_info})"})
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    muting = {
        "source_matchers": ["alertname=InfoInhibitor"],
        "target_matchers": ["severity=info"],
        "equal": ["namespace"],
    }
    with ExitStack() as servers:
        webhook = servers.enter_context(faults.proxy(None, None))
        webhook.on("POST", faults.status(200))
        routing = {
            "route": {"receiver": "hook", "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook.url}]}],
            "inhibit_rules": [muting],
        }
        target = servers.enter_context(alertmanager(tmp_path, routing)).removeprefix("http://")
        config = {
            "global": {"evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [target]}]}]},
        }
        # What it sends before it has discovered the Alertmanager is lost.
        servers.enter_context(prometheus(tmp_path, config, "--rules.alert.resend-delay=500ms"))

        def notifications():
            sent = (request.json["alerts"] for request in list(webhook.requests))
            return [{alert["labels"]["alertname"] for alert in alerts} for alerts in sent]

        expected = {*severities, "InfoInhibitor"}
        wait_until(lambda: expected in notifications(), "every alert but the control")


def enforced(folder, namespace):
    """The chart's rules as `enforcedNamespaceLabel: namespace` rewrites them."""
    settings = {"enabled": True, "namespace": namespace}
    values = {"pushgateway": {"url": "http://gateway:9091"}, "prometheusRule": settings}
    (resource,) = Helm("helm4", folder).render(values)["PrometheusRule"]
    pinned = resource["metadata"]["namespace"]
    for rule in resource["spec"]["groups"][0]["rules"]:
        rule["expr"] = re.sub(r"(raydrift_\w+\{)", rf'\1namespace="{pinned}",', rule["expr"])
        rule["labels"]["namespace"] = pinned
    (folder / "enforced.yaml").write_text(json.dumps(resource["spec"]))
    return folder / "enforced.yaml"


@pytest.mark.parametrize(
    ("namespace", "runs", "alert"),
    [
        ("monitoring", "0+60x30", "Persistent"),
        ("monitoring", "0 60 stale", "NotRunning"),
        ("", "0+60x30", "NotRunning"),
    ],
    ids=["beside the ServiceMonitor", "and the gateway is emptied", "elsewhere they see nothing"],
)
def test_rules_with_an_enforced_namespace(tmp_path, namespace, runs, alert):
    series = [
        ("last_run_timestamp_seconds", OWN, runs),
        ("last_working_run_timestamp_seconds", OWN, runs),
        (
            "problem",
            SERVICE | {"alert": "RayDriftPersistent"},
            "1 1 stale" if "stale" in runs else "1x30",
        ),
    ]
    test = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "20m",
        "exp_samples": [{"labels": f'{{alertname="RayDrift{alert}"}}', "value": 1}],
    }
    rules, scraped = enforced(tmp_path, namespace), promtool.SCRAPED["honor_labels"]
    promtool.check(tmp_path, series, scraped, rules, promql_expr_test=[test])
