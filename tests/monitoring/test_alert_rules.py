"""Each alert is silent just before its delay, firing just after, and silent when harmless."""

import re

import pytest
import yaml

from reconciler.model.plan import FindingKind, HoldReason
from reconciler.render.metrics import SERVICE_METRICS
from tests.lab import promtool

RULES = {r["alert"]: r for r in yaml.safe_load(promtool.RULES.read_text())["groups"][0]["rules"]}
INSTALLATION = {"installation": "ops.drift"}
SERVICE = INSTALLATION | {"rayservice_namespace": "ml", "rayservice": "llm"}
CLUSTER = SERVICE | {"raycluster": "llm-a"}
GROUP = CLUSTER | {"role": "active", "group": "gpu"}
COUNT = GROUP | {"field": "replicas"}
ROUTED = SERVICE | {"namespace": "ml"}
ALWAYS, BRIEFLY = "1x300", "1x5 stale"

DRIFT = ("drift_remaining", GROUP, "3x300")
STEADY = [("desired_replicas", COUNT, "2x300"), ("live_replicas", COUNT, "2x300")]
EVERY_RUN = ("patch_timestamp_seconds", CLUSTER, "0+60x300")


def hold(reason, values=ALWAYS, labels=CLUSTER):
    return "hold", labels | {"reason": reason}, values


def finding(kind, values=ALWAYS):
    return "finding", CLUSTER | {"kind": kind}, values


def patched_once(clusters):
    return [
        ("patch_timestamp_seconds", CLUSTER | {"raycluster": name}, "_ " * 3 * turn + "1 stale")
        for turn, name in enumerate(clusters)
    ]


def runs(last_success, labels=INSTALLATION, last_run="0+60x300"):
    return [
        ("last_success_timestamp_seconds", labels, last_success),
        ("last_run_timestamp_seconds", labels, last_run),
    ]


LIVE_ONE = runs("0+60x300", {"installation": "other"})
DEAD = INSTALLATION | {"namespace": "ops"}

# The alert, its series, the minute at which it starts to fire, and its labels.
FIRING = {
    "drift": ("Persistent", [DRIFT], 15, ROUTED),
    "drift across a change of cluster": (
        "Persistent",
        [
            ("drift_remaining", GROUP, "3x7 stale"),
            ("drift_remaining", GROUP | {"raycluster": "llm-b"}, "_x8 3x300"),
        ],
        15,
        ROUTED,
    ),
    "drift beside another cluster's hold": (
        "Persistent",
        [DRIFT, hold("legacy-pending", labels=CLUSTER | {"raycluster": "llm-b"})],
        15,
        ROUTED,
    ),
    "a step down that keeps failing": (
        "Persistent",
        [DRIFT, hold("scale-down-limit"), ("patch_failed", CLUSTER, ALWAYS)],
        15,
        ROUTED,
    ),
    "reverted every run": ("Flapping", [*STEADY, EVERY_RUN], 7, ROUTED),
    "reverted every ten minutes": (
        "Flapping",
        [
            *STEADY,
            (
                "patch_timestamp_seconds",
                CLUSTER,
                " ".join(f"{n * 600} stale _x8" for n in range(9)),
            ),
        ],
        25,
        ROUTED,
    ),
    "a step down that is reverted": (
        "Flapping",
        [*STEADY, EVERY_RUN, hold("scale-down-limit")],
        7,
        ROUTED,
    ),
    "reverted by one roll after another": ("Flapping", patched_once("abc"), 11, ROUTED),
    "one hold after another": (
        "HeldTooLong",
        [hold("paused", "1x99 stale"), hold("kueue", "_x100 1x200")],
        240,
        ROUTED,
    ),
    "invalid": (
        "InvalidSpec",
        [("service_state", SERVICE | {"state": "invalid"}, ALWAYS)],
        10,
        ROUTED,
    ),
    "unknown group": ("InvalidSpec", [finding("unknown-group")], 10, ROUTED),
    "invalid, then unreadable": (
        "InvalidSpec",
        [
            ("service_state", SERVICE | {"state": "invalid"}, BRIEFLY),
            ("spec_invalid", SERVICE, ALWAYS),
        ],
        10,
        ROUTED,
    ),
    "failing beside a live one": ("NotRunning", [*runs("0x300"), *LIVE_ONE], 8, DEAD),
    "gone after a gateway restart": (
        "NotRunning",
        [*runs("0 stale", last_run="0 stale"), *LIVE_ONE],
        8,
        DEAD,
    ),
    "never succeeded": ("NotRunning", [runs("")[1], *LIVE_ONE], 8, DEAD),
    "no series at all": ("NotRunning", [], 5, {"namespace": "default"}),
    "dangling": ("DanglingCluster", [finding("dangling-cluster")], 30, ROUTED | CLUSTER),
    "outdated": ("CRDOutdated", [finding("crd-outdated")], 10, ROUTED),
    "missing": ("WorkersMissing", [finding("workers-missing")], 30, ROUTED),
}

HARMLESS = {
    "drift mended in every run": (
        "Persistent",
        [("drift_detected", GROUP, "3x300"), ("drift_remaining", GROUP, "0x300")],
    ),
    "drift mended just in time": ("Persistent", [("drift_remaining", GROUP, "3x14 0x300")]),
    "held drift": ("Persistent", [DRIFT, hold("paused")]),
    "one patch scraped many times": (
        "Flapping",
        [*STEADY, ("patch_timestamp_seconds", CLUSTER, "5x300")],
    ),
    "two patches": ("Flapping", [*STEADY, ("patch_timestamp_seconds", CLUSTER, "5 65 stale")]),
    "a stepped scale-down": (
        "Flapping",
        [STEADY[0], ("live_replicas", COUNT, "400-1x300"), EVERY_RUN],
    ),
    "steps through a promotion": (
        "Flapping",
        [
            STEADY[0],
            ("live_replicas", COUNT | {"role": "pending"}, "400-1x9 stale"),
            ("live_replicas", COUNT, "_x10 390-1x290"),
            EVERY_RUN,
        ],
    ),
    "desired counts that keep changing": (
        "Flapping",
        [("desired_replicas", COUNT, "1+1x300"), STEADY[1], EVERY_RUN],
    ),
    "both clusters of an upgrade": ("Flapping", patched_once("ab")),
    "observe mode": ("HeldTooLong", [hold("observe"), hold("kueue")]),
    "a pause that ended": ("HeldTooLong", [hold("paused", "1x238 stale")]),
    "a typo soon corrected": ("InvalidSpec", [("spec_invalid", SERVICE, BRIEFLY)]),
    "another finding": ("InvalidSpec", [finding("service-disagrees")]),
    "a few missed runs": ("NotRunning", runs("0+60x10 600x4 960+60x290")),
    "a gateway restart": (
        "NotRunning",
        runs("0+60x9 stale _ 720+60x290", last_run="0+60x9 stale _ 720+60x290"),
    ),
    "a cluster that KubeRay then deleted": (
        "DanglingCluster",
        [finding("dangling-cluster", BRIEFLY)],
    ),
    "crds applied soon": (
        "CRDOutdated",
        [finding("crd-outdated", BRIEFLY), finding("hosts-mismatch")],
    ),
    "workers waiting for a new node": (
        "WorkersMissing",
        [finding("workers-missing", "1x25 stale")],
    ),
}


def firing(alert):
    return f'ALERTS{{alertname="RayDrift{alert}",alertstate="firing"}}'


@pytest.mark.parametrize("scraped", promtool.SCRAPED.values(), ids=promtool.SCRAPED)
@pytest.mark.parametrize(("alert", "series", "minute", "labels"), FIRING.values(), ids=FIRING)
def test_it_is_silent_just_before_its_delay_and_fires_just_after(
    tmp_path, scraped, alert, series, minute, labels
):
    name = f"RayDrift{alert}"
    labels = labels | {
        "alertname": name,
        "alertstate": "firing",
        "severity": RULES[name]["labels"]["severity"],
    }
    sample = {"labels": promtool.selector("ALERTS", labels), "value": 1}
    tests = [
        {"expr": firing(alert), "eval_time": f"{minute - 1}m", "exp_samples": []},
        {"expr": firing(alert), "eval_time": f"{minute}m", "exp_samples": [sample]},
    ]
    promtool.check(tmp_path, series, scraped, promql_expr_test=tests)


@pytest.mark.parametrize(("alert", "series"), HARMLESS.values(), ids=HARMLESS)
def test_it_never_fires_in_a_harmless_case(tmp_path, alert, series):
    never = {
        "expr": f"count_over_time({firing(alert)}[5h])",
        "eval_time": "290m",
        "exp_samples": [],
    }
    promtool.check(tmp_path, series, promtool.SCRAPED["renamed"], promql_expr_test=[never])


def test_flapping_resolves_a_quarter_of_an_hour_after_the_last_patch(tmp_path):
    series = [*STEADY, ("patch_timestamp_seconds", CLUSTER, "0+60x10 stale")]
    tests = [
        {"expr": f"count({firing('Flapping')})", "eval_time": time, "exp_samples": samples}
        for time, samples in (("24m", [{"labels": "{}", "value": 1}]), ("26m", []))
    ]
    promtool.check(tmp_path, series, {}, promql_expr_test=tests)


def test_each_alert_has_both_kinds_of_case_a_runbook_and_a_description_that_names_its_subject():
    for cases in (FIRING, HARMLESS):
        assert {f"RayDrift{case[0]}" for case in cases.values()} == set(RULES)
    runbooks = (promtool.RULES.parents[1] / "docs" / "runbooks.md").read_text()
    for name, rule in RULES.items():
        section = runbooks.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
        assert re.findall(r"\*\*(\w+)\.\*\*", section) == [
            "Meaning",
            "Impact",
            "Diagnosis",
            "Mitigation",
        ]
        subject = "installation" if name == "RayDriftNotRunning" else "rayservice"
        assert f"$labels.{subject} " in rule["annotations"]["description"]


def test_the_rules_name_only_what_a_run_can_push():
    text = "".join(rule["expr"] for rule in RULES.values())
    of_a_run = {"raydrift_last_success_timestamp_seconds", "raydrift_last_run_timestamp_seconds"}
    assert set(re.findall(r"raydrift_\w+", text)) <= {*SERVICE_METRICS, *of_a_run}
    assert set(re.findall(r'(?:kind|reason)="(.*?)"', text)) <= {*FindingKind, *HoldReason}
