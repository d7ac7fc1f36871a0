"""The rules' timing: each fires after its delay, outlasts a gap, and resolves soon after its cure.

unit/test_problems.py has what raises each alert, and test_faults.py follows real runs.
"""

import json
import re

import pytest
import yaml

from reconciler.model.alerts import Alert
from reconciler.model.outcome import Report
from reconciler.report.render.metrics import ReportCollector, RunFacts
from tests.lab import promtool
from tests.lab.helm import CHART
from tests.lab.tools import ROOT

GROUP = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]
RULES = {rule["alert"]: rule for rule in GROUP["rules"]}
NOT_RUNNING, DISAGREES = "RayDriftNotRunning", "RayDriftServiceDisagrees"
INSTALLATION = {"installation": "ops.drift"}
NAMESPACE = INSTALLATION | {"rayservice_namespace": "ml"}
SERVICE = NAMESPACE | {"rayservice": "llm"}
SUBJECTS = {
    Alert.DANGLING_CLUSTER: {"raycluster": "llm-a"},
    Alert.GANG_STALE: {"raycluster": "llm-a"},
    Alert.DRAIN_STUCK: {"raycluster": "llm-a", "worker": "w"},
    Alert.SCALE_DOWN_AHEAD: {"of": "pause"},
}
# The series that raises each alert, and those of its labels that the alert keeps.
RAISED_BY = {
    **{
        alert: ("problem", {"alert": alert, "cause": "Why."}, SERVICE | SUBJECTS.get(alert, {}))
        for alert in Alert
    },
    "RayDriftNamespaceUnreadable": ("read_failed", {}, NAMESPACE),
    DISAGREES: ("finding", {"kind": "service-disagrees"}, SERVICE),
}
# Only one run can see these, so they last for that many minutes.
REMEMBERED = {Alert.GANG_STALE: 60}


def delay_of(alert):
    return int(RULES[alert]["for"][:-1]) * {"m": 1, "h": 60}[RULES[alert]["for"][-1]]


def values(minutes, of=lambda minute: 1):
    """A sample for each of these minutes, and a failed scrape for each other one."""
    return " ".join(str(of(n)) if n in minutes else "stale" for n in range(max(minutes) + 2))


def runs(minutes, labels=INSTALLATION, of=lambda minute: minute * 60):
    names = "last_run_timestamp_seconds", "last_working_run_timestamp_seconds"
    return [(name, labels, values(minutes, of)) for name in names]


def raising(alert, minutes, **more):
    name, labels, kept = RAISED_BY[alert]
    return name, labels | kept | more, values(minutes)


def check(folder, alert, series, firing, scraped=promtool.SCRAPED["renamed"]):
    """`firing` has the labels of each alert that fires, by the minute."""
    (folder / "rule.yaml").write_text(json.dumps({"groups": [GROUP | {"rules": [RULES[alert]]}]}))
    tests = [
        {
            "expr": 'max without (alertname, alertstate, severity) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": promtool.selector("", each), "value": 1} for each in alerts],
        }
        for minute, alerts in firing.items()
    ]
    promtool.check(folder, series, scraped, folder / "rule.yaml", promql_expr_test=tests)


def routed(alert, **more):
    return RAISED_BY[alert][2] | {"namespace": "ml"} | more


@pytest.mark.parametrize("scraped", promtool.SCRAPED.values(), ids=promtool.SCRAPED)
@pytest.mark.parametrize("alert", RAISED_BY)
def test_it_fires_after_its_delay_and_resolves_after_its_cure(tmp_path, alert, scraped):
    delay = delay_of(alert)
    cured = delay + 5  # the first run after the cure, which came within the minute before
    resolved = cured + REMEMBERED.get(alert, 2)
    series = [raising(alert, range(cured)), *runs(range(resolved + 1))]
    firing = {delay - 1: [], delay: [routed(alert)], cured: [routed(alert)], resolved: []}
    check(tmp_path, alert, series, firing, scraped)


@pytest.mark.parametrize("alert", RAISED_BY)
def test_a_gap_of_four_minutes_restarts_no_delay_and_resolves_nothing(tmp_path, alert):
    delay = delay_of(alert)
    seen = {0, *range(5, delay + 6), *range(delay + 10, delay + 13)}
    firing = {minute: [routed(alert)] for minute in range(delay, delay + 13)}
    check(tmp_path, alert, [raising(alert, seen), *runs(seen)], firing)


@pytest.mark.parametrize("alert", RAISED_BY.keys() - REMEMBERED.keys())
def test_a_gap_after_the_cure_does_not_fire_it_again(tmp_path, alert):
    cured = delay_of(alert) + 1
    series = [raising(alert, range(cured)), *runs(range(cured + 3))]
    check(tmp_path, alert, series, {minute: [] for minute in range(cured + 2, cured + 15)})


def test_neither_a_new_cause_nor_one_run_without_the_problem_restarts_the_delay(tmp_path):
    alert = Alert.PERSISTENT
    series = [raising(alert, range(8)), raising(alert, range(9, 20), cause="Another.")]
    check(tmp_path, alert, [*series, *runs(range(20))], {15: [routed(alert)]})


def test_each_drain_has_a_delay_of_its_own(tmp_path):
    alert = Alert.DRAIN_STUCK
    series = [raising(alert, range(20)), raising(alert, range(20, 60), worker="next")]
    firing = {49: [], 50: [routed(alert, worker="next")]}
    check(tmp_path, alert, [*series, *runs(range(60))], firing)


@pytest.mark.parametrize("alert", RAISED_BY)
def test_a_cluster_with_the_same_names_hides_neither_the_problem_nor_its_gap(tmp_path, alert):
    delay = delay_of(alert)
    seen = {0, *range(4, delay + 2)}
    series = [
        raising(alert, seen, cluster="east"),
        *runs(seen, INSTALLATION | {"cluster": "east"}),
        *runs(range(delay + 2), INSTALLATION | {"cluster": "west"}),
    ]
    check(tmp_path, alert, series, {delay: [routed(alert, cluster="east")]})


DEAD = INSTALLATION | {"namespace": "ops"}
ALIVE = range(40)
EAST, WEST = (INSTALLATION | {"cluster": name} for name in ("east", "west"))


def stopped(minute, labels=INSTALLATION, scraped=ALIVE):
    return runs(scraped, labels, of=lambda now: min(now, minute) * 60)


# The series, the minute from which it fires, and its labels.
STOPPED = {
    "stopped": (stopped(10), 18, DEAD),
    "beside a cluster with the same names": (
        [*stopped(10, EAST), *runs(ALIVE, WEST)],
        18,
        DEAD | EAST,
    ),
    "with gaps in the scrapes": (stopped(10, scraped={*ALIVE} - {14, 15, 20, 21, 22}), 18, DEAD),
    "and the Pushgateway is emptied": (
        [*runs(range(11)), *runs(ALIVE, {"installation": "b"})],
        18,
        DEAD,
    ),
    "able to push, but not to read": ([runs(ALIVE)[0], stopped(10)[1]], 18, DEAD),
    "never worked": (runs(ALIVE)[:1], 5, DEAD),
    "after a run with a fast clock": (
        runs(ALIVE, of=lambda now: now * 60 if now < 10 else 9999),
        18,
        DEAD,
    ),
    "no series at all": ([], 5, {"namespace": "default"}),
}
RUNNING = {
    "steadily": runs(ALIVE),
    "with a slow clock": runs(ALIVE, of=lambda now: now * 60 - 7200),
    "but for five missed runs": runs(ALIVE, of=lambda now: 600 if 10 < now < 16 else now * 60),
    "but for five missed scrapes": runs({*ALIVE} - {*range(11, 16)}),
    "scraped every other minute": runs(ALIVE[::2]),
}


@pytest.mark.parametrize(("series", "minute", "labels"), STOPPED.values(), ids=STOPPED)
def test_an_installation_that_stops_alerts_for_good(tmp_path, series, minute, labels):
    firing = {minute - 1: []} | {later: [labels] for later in range(minute, 30)}
    check(tmp_path, NOT_RUNNING, series, firing)


@pytest.mark.parametrize("series", RUNNING.values(), ids=RUNNING)
def test_an_installation_that_runs_never_does(tmp_path, series):
    check(tmp_path, NOT_RUNNING, series, {minute: [] for minute in range(38)})


def test_it_resolves_with_the_first_run(tmp_path):
    series = runs(ALIVE, of=lambda now: 0 if now < 20 else now * 60)
    check(tmp_path, NOT_RUNNING, series, {19: [DEAD], 20: []})


@pytest.mark.parametrize("alert", [*RULES, "Down", "Stuck", "Degraded"])
def test_each_has_a_runbook(alert):
    runbooks = (ROOT / "docs/runbooks.md").read_text()
    section = runbooks.partition(f"\n## {alert}\n")[2].partition("\n## ")[0]
    parts = re.findall(r"\*\*(\w+)\.\*\*", section)
    assert parts == ["Meaning", "Impact", "Diagnosis", "Mitigation"]


def test_the_rules_name_only_what_a_run_can_push():
    text = "".join(rule["expr"] for rule in RULES.values())
    pushed = {metric.name for metric in ReportCollector(Report(), RunFacts(0, 0)).collect()}
    assert set(re.findall(r"raydrift_\w+", text)) <= pushed
