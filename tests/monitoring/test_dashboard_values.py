"""The dashboard's queries, in a real Prometheus, over what real runs pushed."""

import re
import time

import pytest

from tests.lab.admission import refusing
from tests.lab.grafana import PANELS, query_of
from tests.lab.process import wait_until

ONE, TWO = (1, 1, 1), (2, 2, 2)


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
    said = {a["labels"]["of"]: a["annotations"]["description"] for a in stack.notified()}
    assert re.search(r"/raised will soon .* Then 2 worker pods will go", said["override"])
    assert re.search(r"/paused will soon .* Then 3 worker pods will go", said["pause"])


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
