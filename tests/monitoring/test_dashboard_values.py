"""The dashboard's queries, in a real Prometheus, over what real runs pushed."""

import re
import time

import pytest

from tests.lab.admission import refusing
from tests.lab.grafana import PANELS, RUNBOOKS, query_of
from tests.lab.process import wait_until
from tests.lab.proxy import status

ONE, TWO = (1, 1, 1), (2, 2, 2)
SERVICE = ("rayservice",)
# The labels that tell a panel's rows apart.
KEYS = {
    "Needs someone": ("rayservice", "reason"),
    "Every problem": ("rayservice", "reason"),
    "What differs": ("rayservice", "group", "field", "desired", "live"),
    "Holds and findings": ("rayservice", "what"),
    "State of each service": SERVICE,
    "Pauses and overrides": ("rayservice", "of"),
    "Worker groups": SERVICE,
}


def everything(stack, **chosen):
    return {
        title: [
            stack.panel(title, target, KEYS.get(title, ()), **chosen)
            for target in range(len(panel["targets"]))
        ]
        for title, panel in PANELS.items()
    }


def to_do(stack):
    """Gives each row of the first table, in order: whom it is about, and the runbook's title."""
    return [
        (row.get("rayservice") or row.get("rayservice_namespace"), RUNBOOKS[row["panel"]]["title"])
        for row, _ in stack.rows("Needs someone")
    ]


def test_every_panel_and_variable_gives_the_right_values(ns, raydrift, stack):
    def about_the_run():
        pushed = stack.gateway.metrics(ns.name)
        age = time.time() - pushed.value("last_working_run_timestamp_seconds")
        return {
            "Last working run": [pytest.approx(age, abs=5)],
            "Run duration": [pushed.value("run_duration_seconds")],
        }

    ns.managed("calm", live={"gpu": (2, 0, 2147483647)}, desired={"gpu": (2, 0, 2147483647)})
    for name, state in enumerate(["ready", "idle"]):
        ns.worker(f"calm-{name}", state, cluster="calm-active")
    raydrift("run", status=0)
    stack.catch_up()
    calm = [{"calm": 2}, {"calm": 0}, {}, {"calm": 2}, {"calm": 1}, {"calm": 0}, {"calm": 2}]
    graphs = {
        "Drift": [0, 0],
        "Patches": [0, 0],
        "Workers": [2, 2, 1, 0],
        "GPUs": [2],
        "replicas: desired against live": [2, 2],
        "minReplicas: desired against live": [0, 0],
        "maxReplicas: desired against live": [None, None],
    }
    assert everything(stack) == about_the_run() | graphs | {
        "Managed": [1],
        "Drifting": [0],
        "Needs someone": [{}],
        "Every problem": [{}],
        "What differs": [{}],
        "Holds and findings": [{}],
        "Pauses and overrides": [{}, {}],
        "Worker groups": calm,
        "State of each service": [{"calm": 0}],
    }

    ns.managed("refused", live={"gpu": (1, 1, 4)}, desired={"gpu": (3, 1, 4)})
    ns.managed("watched", desired={"gpu": (1, 1, 8)}, annotations={"raydrift.io/mode": "observe"})
    ns.worker("refused-0", "pending", cluster="refused-active")
    ns.managed("typo", desired={"gpu": (1, 2, 1)})
    ns.worker("typo-0", cluster="typo-active")
    ns.managed("disagrees", live={"gpu": TWO}, desired={"gpu": TWO})
    ns.set_counts("disagrees", ONE, kind="RayService")
    with refusing(ns, "refused-active"):
        raydrift("run", status=4)
    stack.catch_up()
    none = dict.fromkeys(["calm", "refused", "watched", "disagrees"], 0)
    no_graphs = {title: [None] * len(lines) for title, lines in graphs.items()}
    new = pytest.approx(0, abs=60)
    problems = stack.gateway.metrics(ns.name).find("problem")
    rank = {each.labels["rayservice"]: each.value for each in problems if "alert" in each.labels}
    down = dict.fromkeys(["watched down", "disagrees down"], 100)  # they have no pod
    assert everything(stack) == about_the_run() | no_graphs | {
        "Managed": [5],
        "Drifting": [1],
        "Needs someone": [{"refused failed": new, "typo invalid": new} | dict.fromkeys(down, new)],
        "Every problem": [
            {"refused failed": rank["refused"], "refused down": 100, "typo invalid": rank["typo"]}
            | down
        ],
        "What differs": [
            {
                "refused gpu replicas 3 1": 1,
                "watched gpu maxReplicas 8 1": 1,
                "refused - - - -": rank["refused"],
            }
        ],
        "Holds and findings": [
            {"watched hold: observe": 1, "disagrees finding: service-disagrees": 1}
        ],
        "Pauses and overrides": [{}, {}],
        "Worker groups": [
            {"calm": 2, "refused": 3, "watched": 1, "disagrees": 2},
            {"calm": 0, "refused": 1, "watched": 1, "disagrees": 2},
            {"refused": 4, "watched": 8, "disagrees": 2},
            none | {"calm": 2},
            none | {"calm": 1},
            none | {"refused": 1},
            none | {"calm": 2},
        ],
        "State of each service": [
            {"calm": 0, "disagrees": 0, "watched": 3, "typo": 4, "refused": 6}
        ],
    }
    first, *between, last = to_do(stack)
    assert first == ("refused", "RayDriftPersistent")
    assert sorted(between) == [("disagrees", "Down"), ("watched", "Down")]
    assert last == ("typo", "RayDriftInvalidSpec")
    refused = everything(stack, service="refused")
    assert {title: refused[title] for title in graphs} == {
        "Drift": [1, 1],
        "Patches": [0, 1],
        "Workers": [3, 0, 0, 1],
        "GPUs": [0],
        "replicas: desired against live": [3, 1],
        "minReplicas: desired against live": [1, 1],
        "maxReplicas: desired against live": [4, 4],
    }

    assert stack.variable("cluster") == []
    assert stack.variable("installation") == stack.variable("namespace") == [ns.name]
    assert stack.variable("service", namespace=ns.name) == sorted([*none, "typo"])
    assert stack.variable("service", installation="other") == []
    assert stack.variable("installation", cluster="other") == []
    assert stack.panel("Managed", service="(calm|typo)") == 2
    assert stack.panel("Managed", namespace="other") == 0


@pytest.mark.parametrize("stack", [True], indirect=True)
def test_a_writer_that_undoes_each_patch_is_drift_everywhere_below_an_unreadable_namespace(
    ns, new_namespace, api, raydrift, stack
):
    dark = new_namespace()
    api.on(f"GET .*/{dark.name}/rayclusters", status(403))
    ns.managed(live={"gpu": (2, 0, 2)}, desired={"gpu": (2, 0, 2)})
    for _ in range(4):
        ns.set_counts("llm-active", (0, None, None))
        raydrift("run", "-n", ns.name, "-n", dark.name, status=4)
    stack.catch_up()

    assert to_do(stack) == [(dark.name, "RayDriftNamespaceUnreadable"), ("llm", "RayDriftFlapping")]
    for title in ("Needs someone", "What differs"):
        row, _ = stack.rows(title)[-1]
        assert row["cause"].startswith('"lab" keeps undoing')
    shown = everything(stack)
    assert shown["Drifting"] == [1]
    assert shown["Drift"] == [1, 0]
    assert shown["State of each service"] == [{"llm": 6}]
    assert shown["Last working run"] == [pytest.approx(0, abs=120)]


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


@pytest.mark.parametrize("stack", [True], indirect=True)
def test_1000_services_in_trouble_have_one_row_each_in_order_below_a_dead_installation(ns, stack):
    series = 'raydrift_problem{rayservice_namespace="ml",rayservice="s%d",runbook="%s"} %d\n'
    ranks = {number: 1 + number % 15 for number in range(1000)}
    lines = [series % (number, name, rank) for number, rank in ranks.items() for name in "ab"]
    lines += [f"raydrift_last{kind}_run_timestamp_seconds 1\n" for kind in ("", "_working")]
    url = f"{stack.gateway.url}/metrics/job/raydrift/installation/{ns.name}"
    assert ns.plane.http.request("PUT", url, body="".join(lines)).status == 200
    stack.catch_up()
    (dead, _), *services = stack.rows("Needs someone")
    assert RUNBOOKS[dead["panel"]]["title"] == "RayDriftNotRunning"
    shown = [ranks[int(row["rayservice"][1:])] for row, _ in services]
    assert shown == sorted(ranks.values(), reverse=True)
