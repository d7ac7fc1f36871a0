"""A run, the Pushgateway, Prometheus, Alertmanager and a webhook, all real and on loopback."""

import json
import re
import time
from contextlib import ExitStack

import pytest

from tests.lab import proxy as faults
from tests.lab.admission import refusing
from tests.lab.grafana import PANELS, VARIABLES, fill, query_of
from tests.lab.helm import Helm
from tests.lab.monitoring import alertmanager, prometheus, pushgateway
from tests.lab.process import free_port, wait_until

ONE, TWO = (1, 1, 1), (2, 2, 2)


class Stack:
    def __init__(self, servers, folder, installation, honor_labels):
        self.webhook = servers.enter_context(faults.proxy(None, None))
        self.webhook.on("POST", faults.status(200))
        self.gateway = servers.enter_context(pushgateway(folder))
        route = {
            "receiver": "hook",
            "group_by": ["..."],
            "group_wait": "0s",
            "group_interval": "1s",
        }
        receiver = {"name": "hook", "webhook_configs": [{"url": self.webhook.url}]}
        alerting = servers.enter_context(
            alertmanager(folder, {"route": route, "receivers": [receiver]})
        )
        settings = {
            "enabled": True,
            "delays": {"RayDriftPersistent": "3s", "RayDriftScaleDownAhead": "1s"},
            "alertLabels": {"team": "ml"},
        }
        values = {"installation": installation, "pushgateway": {"url": self.gateway.url}}
        (rule,) = Helm("helm4", folder).render(values | {"prometheusRule": settings})[
            "PrometheusRule"
        ]
        (folder / "rules.yaml").write_text(json.dumps(rule["spec"]))
        target = {
            "targets": [f"127.0.0.1:{self.gateway.port}"],
            "labels": {"namespace": "monitoring"},
        }
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alerting[7:]]}]}]},
            "scrape_configs": [
                {"job_name": "gw", "honor_labels": honor_labels, "static_configs": [target]}
            ],
        }
        resend = "--rules.alert.resend-delay=1s"  # the first may precede its discovery of targets
        self.prometheus = servers.enter_context(prometheus(folder, config, resend))
        self.installation = installation

    def notified(self):
        return [alert for request in self.webhook.requests for alert in request.json["alerts"]]

    def catch_up(self):
        """Wait until the last push has been scraped several times."""
        last = self.gateway.metrics(self.installation).value("last_run_timestamp_seconds")
        scrapes = (
            f"count_over_time((raydrift_last_run_timestamp_seconds == {last!r})[1m:500ms]) >= 4"
        )
        wait_until(lambda: self.prometheus.query(scrapes), "Prometheus to scrape the push")

    def panel(self, title, target=0, by=(), **chosen):
        query = query_of(title, target, interval="5m", range="5m", **chosen)
        results = self.prometheus.query(query)
        values = {" ".join(labels.get(key, "-") for key in by): value for labels, value in results}
        assert len(values) == len(results)
        return values if by else values[""]

    def variable(self, name, **chosen):
        series, label = re.fullmatch(
            r"label_values\((.*), (\w+)\)", VARIABLES[name]["query"]
        ).groups()
        return self.prometheus.api(f"label/{label}/values", **{"match[]": fill(series, **chosen)})


@pytest.fixture(params=[True, False], ids=["honor_labels", "renamed"])
def stack(request, ns, raydrift, tmp_path):
    with ExitStack() as servers:
        running = Stack(servers, tmp_path, ns.name, honor_labels=request.param)
        raydrift.environment["RAYDRIFT_PUSHGATEWAY"] = running.gateway.url
        yield running


def test_refused_drift_alerts_stays_firing_through_an_outage_and_resolves(
    plane, ns, raydrift, stack, tmp_path
):
    ns.managed()
    ns.managed("mended")
    with refusing(ns, "llm-active"):
        raydrift("run", status=4)
        (alert,) = wait_until(stack.notified, "the webhook")
        assert alert["labels"] == {
            "alertname": "RayDriftPersistent",
            "installation": ns.name,
            "namespace": ns.name,
            "rayservice_namespace": ns.name,
            "rayservice": "llm",
            "severity": "critical",
            "team": "ml",
        }
        assert alert["annotations"]["description"].startswith(f"RayService {ns.name}/llm does not")

        nowhere = plane.write_kubeconfig(
            tmp_path / "nowhere", url=f"https://127.0.0.1:{free_port()}"
        )
        raydrift("run", KUBECONFIG=nowhere, status=4)
        stack.catch_up()
        assert stack.prometheus.query('ALERTS{alertname="RayDriftPersistent",alertstate="firing"}')
        assert [each["status"] for each in stack.notified()] == ["firing"]

    raydrift("run", status=0)
    wait_until(lambda: len(stack.notified()) > 1, "the alert to resolve")
    assert [(each["status"], each["startsAt"]) for each in stack.notified()] == [
        ("firing", alert["startsAt"]),
        ("resolved", alert["startsAt"]),
    ]


def test_every_panel_and_variable_gives_the_right_values(ns, raydrift, stack):
    def everything():
        service, count = ("rayservice",), ("rayservice", "raycluster", "group", "field")
        keys = {
            "What differs": count,
            "Why": ("rayservice", "what"),
            "State of each service": service,
            "Pauses and overrides": ("rayservice", "of"),
            "Worker groups": service,
        }
        keys |= {"Holds": ("reason",), "Findings": ("kind",)}
        return {
            title: [
                stack.panel(title, n, keys.get(title, ())) for n in range(len(panel["targets"]))
            ]
            for title, panel in PANELS.items()
        }

    def about_the_run():
        pushed = stack.gateway.metrics(ns.name)
        age = time.time() - pushed.value("last_success_timestamp_seconds")
        return {
            "Last success": [pytest.approx(age, abs=5)],
            "Run duration": [pushed.value("run_duration_seconds")],
        }

    ns.managed("calm", live={"gpu": (2, 0, 2147483647)}, desired={"gpu": (2, 0, 2147483647)})
    for name, state in enumerate(["ready", "idle"]):
        ns.worker(f"calm-{name}", state, cluster="calm-active")
    raydrift("run", status=0)
    stack.catch_up()
    calm = [{"calm": 2}, {"calm": 0}, {}, {"calm": 2}, {"calm": 1}, {"calm": 0}, {"calm": 2}]
    assert everything() == about_the_run() | {
        "Managed": [1],
        "Drifting": [0],
        "Held": [0],
        "Invalid": [0],
        "What differs": [{}, {}],
        "Why": [{}],
        "Pauses and overrides": [{}, {}],
        "Worker groups": calm,
        "Workers": [2, 2, 1, 0],
        "GPUs": [2],
        "replicas: desired against live": [2, 2],
        "minReplicas: desired against live": [0, 0],
        "maxReplicas: desired against live": [0, 0],
        "State of each service": [{"calm": 0}],
        "Patches": [0, 0],
        "Holds": [{"none": 0}],
        "Findings": [{"none": 0}],
    }

    ns.managed("refused", live={"gpu": (1, 1, 4)}, desired={"gpu": (3, 1, 4)})
    ns.managed("watched", desired={"gpu": (1, 1, 8)}, annotations={"raydrift.io/mode": "observe"})
    ns.worker("refused-0", "pending", cluster="refused-active")
    ns.managed("typo", desired={"gpu": (1, 2, 1)})
    ns.managed("reverted", desired={"gpu": ONE})
    ns.desire("reverted", gpu=TWO)
    with refusing(ns, "refused-active"):
        for _ in range(2):
            ns.set_counts("reverted-active", ONE)
            raydrift("run", status=4)
            stack.catch_up()
    refused, watched = (
        "refused refused-active gpu replicas",
        "watched watched-active gpu maxReplicas",
    )
    causes = ["refused state: failed", "typo state: invalid", "watched hold: observe"]
    none = dict.fromkeys(["calm", "refused", "watched", "reverted"], 0)
    assert everything() == about_the_run() | {
        "Managed": [5],
        "Drifting": [1],
        "Held": [1],
        "Invalid": [1],
        "What differs": [{refused: 3, watched: 8}, {refused: 1, watched: 1}],
        "Why": [dict.fromkeys([*causes, "reverted finding: service-disagrees"], 1)],
        "Pauses and overrides": [{}, {}],
        "Worker groups": [
            {"calm": 2, "refused": 3, "watched": 1, "reverted": 2},
            {"calm": 0, "refused": 1, "watched": 1, "reverted": 2},
            {"refused": 4, "watched": 8, "reverted": 2},
            none | {"calm": 2},
            none | {"calm": 1},
            none | {"refused": 1},
            none | {"calm": 2},
        ],
        "Workers": [8, 2, 1, 1],
        "GPUs": [2],
        "replicas: desired against live": [8, 6],
        "minReplicas: desired against live": [4, 4],
        "maxReplicas: desired against live": [14, 7],
        "State of each service": [
            {"calm": 0, "reverted": 2, "watched": 3, "typo": 4, "refused": 5}
        ],
        "Patches": [2, 1],
        "Holds": [{"observe": 1}],
        "Findings": [{"service-disagrees": 1}],
    }

    assert stack.variable("installation") == stack.variable("namespace") == [ns.name]
    assert stack.variable("service", namespace=ns.name) == [
        "calm",
        "refused",
        "reverted",
        "typo",
        "watched",
    ]
    assert stack.variable("service", installation="other") == []
    assert stack.panel("Managed", service="(calm|typo)") == 2
    assert stack.panel("Managed", namespace="other") == 0


@pytest.mark.parametrize("stack", [True], indirect=True)
def test_an_end_that_will_take_workers_alerts_and_every_end_is_on_the_dashboard(
    ns, raydrift, stack
):
    ns.managed("raised", desired={"gpu": ONE})
    ns.managed("paused", live={"gpu": (4, 4, 4)}, desired={"gpu": ONE})
    ns.managed("calm", desired={"gpu": ONE})
    for name in ("raised", "paused"):
        for number in range(4):
            ns.worker(f"{name}-{number}", cluster=f"{name}-active")
    raydrift("scale", "raised", "gpu=3", "--for=20m", "--reason", 'the "launch"', status=0)
    raydrift("pause", "paused", "calm", "--for=20m", status=0)
    raydrift("run", status=0)
    stack.catch_up()

    by = ("rayservice", "of", "reason")
    lost = {'raised override the "launch"': 2, "paused pause -": 3, "calm pause -": 0}
    soon = pytest.approx(1000 * (time.time() + 20 * 60), abs=120_000)
    assert stack.panel("Pauses and overrides", 0, by) == dict.fromkeys(lost, soon)
    assert stack.panel("Pauses and overrides", 1, by) == lost
    wait_until(lambda: len(stack.notified()) >= 2, "the webhook")
    assert {alert["annotations"]["description"] for alert in stack.notified()} == {
        f"The {of} of RayService {ns.name}/{name} ends soon. Worker pods that will then go: {pods}."
        for of, name, pods in [("override", "raised", 2), ("pause", "paused", 3)]
    }


@pytest.mark.parametrize("stack", [True], indirect=True)
def test_with_1000_services_the_timeline_keeps_30_steady_rows_that_include_the_troubled(ns, stack):
    series = 'raydrift_service_state{rayservice_namespace="ml",rayservice="s%d",state="%s"} 1\n'
    lines = [series % each for each in enumerate(["in-sync"] * 998 + ["failed", "held"])]
    url = f"{stack.gateway.url}/metrics/job/raydrift/installation/{ns.name}"
    assert ns.plane.http.request("PUT", url, body="".join(lines)).status == 200
    wait_until(
        lambda: stack.prometheus.query("count_over_time(raydrift_service_state[1m]) > 8"), "scrapes"
    )
    query, now = query_of("State of each service", range="1m"), time.time()
    rows = stack.prometheus.api("query_range", query=query, start=now - 2, end=now, step=0.25)[
        "result"
    ]
    assert [len(row["values"]) for row in rows] == [9] * 30
    assert {"s998", "s999"} <= {row["metric"]["rayservice"] for row in rows}
