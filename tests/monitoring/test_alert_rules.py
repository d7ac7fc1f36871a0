"""Each alert is silent just before its delay, firing just after, and silent when harmless."""

import json
import re

import pytest
import yaml

from reconciler.model.outcome import Report
from reconciler.model.plan import FindingKind, HoldReason
from reconciler.report.render.metrics import ReportCollector, RunFacts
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


def live(values, **labels):
    return "live_replicas", COUNT | labels, values


def ready(values):
    return "workers", GROUP | {"status": "ready"}, values


def failed(values=ALWAYS):
    return "service_state", SERVICE | {"state": "failed"}, values


def unread(namespace, values=ALWAYS):
    return "read_failed", INSTALLATION | {"rayservice_namespace": namespace}, values


def ending(of, minute, lost, values="x300"):
    metric = {"pause": "paused", "override": "override"}[of]
    note = SERVICE | {"set_by": "ana", "reason": "launch"}
    return [
        (f"{metric}_until_timestamp_seconds", note, f"{minute * 60}{values}"),
        ("pods_lost_at_expiry", SERVICE | {"of": of}, f"{lost}{values}"),
    ]


def runs(last_success, labels=INSTALLATION, last_run="0+60x300"):
    return [
        ("last_success_timestamp_seconds", labels, last_success),
        ("last_run_timestamp_seconds", labels, last_run),
    ]


LIVE_ONE = runs("0+60x300", {"installation": "other"})
DEAD = INSTALLATION | {"namespace": "ops"}
READ_SOME = unread("", "0x300")
ONE_PATCH = ("patch_timestamp_seconds", CLUSTER, "5 stale")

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
    "reverted while it waits for a permit": (
        "Flapping",
        [
            STEADY[0],
            live("2 8 8 8 " * 20),
            ("patch_timestamp_seconds", CLUSTER, " ".join(f"{n} stale _ _" for n in range(20))),
            hold("scale-down-limit", "stale 1 1 1 " * 20),
        ],
        13,
        ROUTED,
    ),
    "reverted part of the way down": (
        "Flapping",
        [STEADY[0], live("7 6 5 " * 20), EVERY_RUN, hold("scale-down-limit")],
        11,
        ROUTED,
    ),
    "reverted while its workers drain": (
        "Flapping",
        [
            STEADY[0],
            live("2 4 4 " * 20),
            ("patch_timestamp_seconds", CLUSTER, " ".join(f"{n} stale _" for n in range(20))),
            hold("draining", "stale 1 1 " * 20),
        ],
        11,
        ROUTED,
    ),
    "reverted by one roll after another": ("Flapping", patched_once("abc"), 11, ROUTED),
    "one hold after another": (
        "HeldTooLong",
        [hold("paused", "1x99 stale"), hold("kueue", "_x100 1x200")],
        240,
        ROUTED,
    ),
    "reverted after each of its rare permits": (
        "HeldTooLong",
        [hold("scale-down-limit", "1x38 stale " * 8)],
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
    "failing beside a live one": ("NotRunning", [*runs("0x300"), *LIVE_ONE], 7, DEAD),
    "gone after a gateway restart": (
        "NotRunning",
        [*runs("0 stale", last_run="0 stale"), *LIVE_ONE],
        6,
        DEAD,
    ),
    "never succeeded": ("NotRunning", [runs("")[1], *LIVE_ONE], 5, DEAD),
    "stopped after one run with a fast clock": (
        "NotRunning",
        runs("0 60 7320 180x300", last_run="0 60 7320 180x300"),
        10,
        DEAD,
    ),
    "stopped at a run with a fast clock": (
        "NotRunning",
        runs("0 60 7320x300", last_run="0 60 7320x300"),
        9,
        DEAD,
    ),
    "stopped while a tenant was failing": (
        "NotRunning",
        [*runs("0x300", last_run="0+60x19 1200x280"), READ_SOME, failed()],
        27,
        DEAD,
    ),
    "unable to read while a tenant was failing": (
        "NotRunning",
        [*runs("0x300"), unread("", "0x19 1x280"), failed()],
        25,
        DEAD,
    ),
    "failing, with no series that says for whom": (
        "NotRunning",
        [*runs("0x300"), READ_SOME],
        7,
        DEAD,
    ),
    "stopped, and a scrape is missed": (
        "NotRunning",
        runs("0x2 stale 0x300", last_run="0x2 stale 0x300"),
        7,
        DEAD,
    ),
    "no series at all": ("NotRunning", [], 5, {"namespace": "default"}),
    "dangling": ("DanglingCluster", [finding("dangling-cluster")], 30, ROUTED | CLUSTER),
    "outdated": ("CRDOutdated", [finding("crd-outdated")], 10, ROUTED),
    "missing": ("WorkersMissing", [finding("workers-missing")], 30, ROUTED),
    "a ConfigMap that cannot be fetched": ("ServiceFailing", [failed()], 10, ROUTED),
    "a namespace that cannot be read": (
        "NamespaceUnreadable",
        [READ_SOME, unread("ml")],
        10,
        INSTALLATION | {"rayservice_namespace": "ml", "namespace": "ml"},
    ),
    "disagreeing": ("ServiceDisagrees", [finding("service-disagrees")], 60, ROUTED),
    "surplus": ("WorkersSurplus", [finding("workers-surplus")], 15, ROUTED),
    "refused": ("ServiceRefused", [finding("service-refused")], 10, ROUTED),
    "over quota": ("QuotaExceeded", [finding("quota-exceeded")], 10, ROUTED),
    "a gang that one run resized": (
        "GangStale",
        [finding("gang-stale", "1 stale"), ONE_PATCH],
        5,
        ROUTED | CLUSTER,
    ),
    "a pause": ("ScaleDownAhead", ending("pause", 120, 6), 92, ROUTED | {"of": "pause"}),
    "a short pause": ("ScaleDownAhead", ending("pause", 10, 6), 2, ROUTED | {"of": "pause"}),
    "an override, beside a pause that ends sooner and takes nothing": (
        "ScaleDownAhead",
        [*ending("override", 120, 6), *ending("pause", 100, 0)],
        92,
        ROUTED | {"of": "override"},
    ),
    "a worker that was let go, and evicted before the next run": (
        "EvacuationTimedOut",
        [finding("evacuation-timed-out", "1 stale")],
        1,
        ROUTED,
    ),
    "a replacement whose drain does not end": (
        "DrainStuck",
        [*STEADY, hold("draining"), hold("replacing"), ready("1x300")],
        30,
        ROUTED | CLUSTER,
    ),
    "a drain": ("DrainStuck", [*STEADY, hold("draining")], 30, ROUTED | CLUSTER),
    "a drain during which Ray is briefly unreachable": (
        "DrainStuck",
        [*STEADY, hold("draining", "1x9 stale _ 1x200"), hold("ray-unreachable", "_x10 1 1 stale")],
        30,
        ROUTED | CLUSTER,
    ),
    "the second drain of two": (
        "DrainStuck",
        [live("4x19 3x200"), hold("draining")],
        52,
        ROUTED | CLUSTER,
    ),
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
    "a stepped scale-down that starts again once": (
        "Flapping",
        [STEADY[0], live("400-1x9 400-1x290"), EVERY_RUN],
    ),
    "steps of one group and then of another": (
        "Flapping",
        [STEADY[0], live("400-1x9 391x290"), live("400x9 399-1x290", group="cpu"), EVERY_RUN],
    ),
    "steps down from counts that were raised by hand in a pause": (
        "Flapping",
        [
            STEADY[0],
            live("2 20 20 40 40 39-1x37"),
            hold("paused", "_ 1x3 stale"),
            ("patch_timestamp_seconds", CLUSTER, "_x5 300+60x37 stale"),
        ],
    ),
    "desired counts that keep changing": (
        "Flapping",
        [("desired_replicas", COUNT, "1+1x300"), STEADY[1], EVERY_RUN],
    ),
    "groups that join the spec one by one": (
        "Flapping",
        [
            *STEADY,
            *(
                (metric, COUNT | {"group": f"g{n}"}, f"_x{5 * n} 2x200")
                for metric in ("desired_replicas", "live_replicas")
                for n in (1, 2, 3)
            ),
            ("patch_timestamp_seconds", CLUSTER, "_x5 1 stale _x3 2 stale _x3 3 stale"),
        ],
    ),
    "both clusters of an upgrade": ("Flapping", patched_once("ab")),
    "observe mode": ("HeldTooLong", [hold("observe"), hold("kueue")]),
    "a pause that ended": ("HeldTooLong", [hold("paused", "1x238 stale")]),
    "limits that each last minutes": (
        "HeldTooLong",
        [hold("scale-down-limit", "1x9 stale _x9 " * 14)],
    ),
    "a typo soon corrected": ("InvalidSpec", [("spec_invalid", SERVICE, BRIEFLY)]),
    "another finding": ("InvalidSpec", [finding("service-disagrees")]),
    "a few missed runs": ("NotRunning", runs("0+60x10 600x4 960+60x290")),
    "a slow clock": ("NotRunning", runs("-7200+60x300", last_run="-7200+60x300")),
    "a scrape every three minutes": (
        "NotRunning",
        runs(" ".join(f"{n * 180} _ _" for n in range(100))),
    ),
    "one tenant's failures": ("NotRunning", [*runs("0x300"), READ_SOME, failed()]),
    "one tenant from the first run on": ("NotRunning", [runs("")[1], READ_SOME, unread("ml")]),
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
    "a refused patch, which has its own alert": (
        "ServiceFailing",
        [failed(), ("patch_failed", CLUSTER, ALWAYS)],
    ),
    "a few failed runs": ("ServiceFailing", [failed(BRIEFLY)]),
    "an outage, which has its own alert": ("NamespaceUnreadable", [unread("")]),
    "a Role that came late": ("NamespaceUnreadable", [READ_SOME, unread("ml", BRIEFLY)]),
    "two files applied apart": ("ServiceDisagrees", [finding("service-disagrees", "1x45 stale")]),
    "pods that were slow to end": ("WorkersSurplus", [finding("workers-surplus", BRIEFLY)]),
    "a service soon corrected": ("ServiceRefused", [finding("service-refused", BRIEFLY)]),
    "quota that old pods freed": ("QuotaExceeded", [finding("quota-exceeded", BRIEFLY)]),
    "a gang whose size is held": ("GangStale", [finding("gang-stale"), hold("observe")]),
    "a drain that waited for a large model": (
        "DrainStuck",
        [*STEADY, hold("draining", "1x28 stale")],
    ),
    "an end that takes no pod": ("ScaleDownAhead", ending("override", 60, 0)),
    "an end that is hours away": ("ScaleDownAhead", ending("pause", 600, 6)),
    "a pause that was ended early": ("ScaleDownAhead", ending("pause", 120, 6, "x80 stale")),
    "an end that has passed, in a push that was never replaced": (
        "ScaleDownAhead",
        ending("pause", 0, 6),
    ),
    "one drain after another": (
        "DrainStuck",
        [live(" ".join(f"{20 - n}x19" for n in range(15))), hold("draining")],
    ),
    "one replacement after another, with the same spare": (
        "DrainStuck",
        [*STEADY, hold("draining"), hold("replacing"), ready("3x9 4 " * 25)],
    ),
    "a long upgrade of nodes": ("HeldTooLong", [hold("replacing"), ready("3x9 4 " * 27)]),
    "an evacuation that takes its time": (
        "EvacuationTimedOut",
        [hold("replacing"), finding("head-on-leaving-node")],
    ),
    "workers that are too busy to drain": ("DrainStuck", [*STEADY, hold("workers-busy")]),
}


def alone(folder, alert):
    """A file with only this rule, which is much quicker to evaluate."""
    group = {"name": "raydrift", "rules": [RULES[f"RayDrift{alert}"]]}
    (folder / "rule.yaml").write_text(json.dumps({"groups": [group]}))
    return folder / "rule.yaml"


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
    promtool.check(tmp_path, series, scraped, alone(tmp_path, alert), promql_expr_test=tests)


@pytest.mark.parametrize(("alert", "series"), HARMLESS.values(), ids=HARMLESS)
def test_it_never_fires_in_a_harmless_case(tmp_path, alert, series):
    never = {
        "expr": f"count_over_time({firing(alert)}[5h])",
        "eval_time": "290m",
        "exp_samples": [],
    }
    scraped = promtool.SCRAPED["renamed"]
    promtool.check(tmp_path, series, scraped, alone(tmp_path, alert), promql_expr_test=[never])


def test_flapping_resolves_a_quarter_of_an_hour_after_the_last_patch(tmp_path):
    series = [*STEADY, ("patch_timestamp_seconds", CLUSTER, "0+60x10 stale")]
    tests = [
        {"expr": f"count({firing('Flapping')})", "eval_time": time, "exp_samples": samples}
        for time, samples in (("24m", [{"labels": "{}", "value": 1}]), ("26m", []))
    ]
    promtool.check(tmp_path, series, {}, promql_expr_test=tests)


def test_a_stale_gang_is_remembered_for_an_hour(tmp_path):
    tests = [
        {"expr": f"count({firing('GangStale')})", "eval_time": time, "exp_samples": samples}
        for time, samples in (("59m", [{"labels": "{}", "value": 1}]), ("61m", []))
    ]
    series = [finding("gang-stale", "1 stale"), ONE_PATCH]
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
        subject = {
            "RayDriftNotRunning": "installation",
            "RayDriftNamespaceUnreadable": "rayservice_namespace",
        }.get(name, "rayservice")
        assert f"$labels.{subject} " in rule["annotations"]["description"]


def test_the_rules_name_only_what_a_run_can_push():
    text = "".join(rule["expr"] for rule in RULES.values())
    pushed = {metric.name for metric in ReportCollector(Report(), RunFacts(0, 0)).collect()}
    assert set(re.findall(r"raydrift_\w+", text)) <= pushed
    named = "|".join(re.findall(r'(?:kind|reason)=~?"(.*?)"', text)).split("|")
    assert set(named) <= {*FindingKind, *HoldReason}


def test_the_manual_gives_each_alerts_severity_and_delay():
    page = (promtool.RULES.parents[1] / "docs" / "monitoring.md").read_text()
    rows = re.findall(r"(?m)^\| \[`(RayDrift\w+)`\]\S+ \| (\w+) \| (\w+) \|", page)
    assert sorted(rows) == sorted((n, r["labels"]["severity"], r["for"]) for n, r in RULES.items())
