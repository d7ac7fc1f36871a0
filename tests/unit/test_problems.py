"""What a run's outcome raises: the table of holds and findings, and the cases beyond it."""

from dataclasses import replace
from datetime import timedelta

import pytest

from reconciler.model.alerts import ALERT_FOR, Alert
from reconciler.model.counts import Counts, Field
from reconciler.model.desired import Mode
from reconciler.model.layout import Group
from reconciler.model.outcome import Patch, Result, ServiceOutcome
from reconciler.model.patched import Patched
from reconciler.model.plan import Finding, FindingKind, Hold, HoldReason
from reconciler.model.snapshot import Writer
from reconciler.report.render.problems import problems_of
from tests.lab.snapshots import NOW, cluster, plan, snapshot

ONE, TWO, FOUR = ({"gpu": (n, 0, 8)} for n in (1, 2, 4))


def outcome(view, **policy):
    return ServiceOutcome(view, plan(view, **policy))


def raised(service):
    return {each.alert: each.reason for each in problems_of(service, NOW.timestamp())}


def with_holds(service, *holds):
    (only,) = service.plan.clusters
    return replace(service, plan=replace(service.plan, clusters=(replace(only, holds=holds),)))


def mended(before):
    """The outcome of a run whose patch has brought that cluster to TWO."""
    (patch,), after = plan(snapshot(TWO, before)).clusters, cluster(TWO)
    return replace(outcome(snapshot(TWO, after)), patches=(Patch(patch, Result.APPLIED, 0, after),))


def test_every_hold_and_finding_has_an_alert_or_is_deliberate():
    assert set(ALERT_FOR) == {*HoldReason, *FindingKind}


def test_a_service_in_sync_has_no_problem():
    assert raised(outcome(snapshot(TWO, cluster(TWO)))) == {}


@pytest.mark.parametrize("reason", HoldReason)
def test_a_hold_raises_the_tables_alert_and_explains_the_drift(reason):
    held = with_holds(
        outcome(snapshot(TWO, cluster(ONE))), Hold(reason, "", pods=("w",) * (reason == "draining"))
    )
    alert = ALERT_FOR[reason]
    assert raised(held) == ({alert: reason} if isinstance(alert, Alert) else {})


@pytest.mark.parametrize("kind", FindingKind)
def test_a_finding_raises_the_tables_alert(kind):
    service = mended(cluster(ONE, patched=Patched()))
    service = replace(service, plan=replace(service.plan, findings=(Finding(kind, "c", ""),)))
    alert = ALERT_FOR[kind]
    assert raised(service) == ({alert: kind} if isinstance(alert, Alert) else {})


def test_a_gang_is_not_stale_while_its_size_is_held():
    service = outcome(snapshot(TWO, cluster(ONE)), observe=True)
    findings = (Finding(FindingKind.GANG_STALE, "c", ""),)
    assert raised(replace(service, plan=replace(service.plan, findings=findings))) == {}


def test_observing_mutes_the_other_holds():
    settings = {"mode": Mode.OBSERVE, "paused_until": NOW + timedelta(days=1)}
    assert raised(outcome(snapshot(TWO, cluster(ONE), settings=settings))) == {}


@pytest.mark.parametrize(("clears", "alerts"), [(True, []), (False, [Alert.HELD_TOO_LONG])])
def test_a_replacement_is_held_too_long_only_if_it_is_stuck(clears, alerts):
    hold = Hold(HoldReason.REPLACING, "", clears)
    assert [*raised(with_holds(outcome(snapshot(TWO, cluster(TWO))), hold))] == alerts


def test_a_drain_goes_on_counting_while_ray_does_not_answer():
    group = Group("gpu", Counts(2, 0, 8), to_delete=("draining:b", "draining:a"))
    service = with_holds(
        outcome(snapshot(TWO, cluster([group]))), Hold(HoldReason.RAY_UNREACHABLE, "")
    )
    _, drain = problems_of(service, NOW.timestamp())
    assert drain.alert == Alert.DRAIN_STUCK
    assert drain.subject["worker"] == "a"


def test_a_step_that_fails_is_persistent_although_a_limit_holds_the_rest():
    service = outcome(snapshot(ONE, cluster(FOUR)), max_scale_down=1)
    refused = Patch(service.plan.clusters[0], Result.REFUSED, 0, cause="No.", final=True)
    worst, _ = problems_of(replace(service, patches=(refused,)), NOW.timestamp())
    assert worst.alert is Alert.PERSISTENT
    assert worst.cause == 'The run found "gpu" replicas 4, not 1. RayCluster c: No.'


@pytest.mark.parametrize(
    ("record", "writer", "is_persistent"),
    [
        (Patched({"gpu": {Field.REPLICAS: 2}}), "scaler", True),
        (None, "scaler", True),
        (None, "raydrift", False),
        (Patched({"gpu": {Field.REPLICAS: 1}}), "raydrift", False),
        (Patched({"gpu": {Field.REPLICAS: 1}}), "python-requests", False),
        (Patched({"gpu": {Field.REPLICAS: 3}}), "raydrift", False),
    ],
    ids=[
        "undone",
        "record wiped",
        "only the hook has patched",
        "new spec",
        "new spec beside the autoscaler",
        "after the hook",
    ],
)
def test_drift_that_was_mended_counts_unless_the_desired_counts_changed(
    record, writer, is_persistent
):
    service = mended(cluster(ONE, generation=2, patched=record, last_writer=Writer(writer, NOW)))
    assert raised(service) == ({Alert.PERSISTENT: "drifted"} if is_persistent else {})


def test_the_first_patch_of_a_new_cluster_is_no_problem():
    assert raised(mended(cluster(ONE, last_writer=Writer("kuberay-operator", NOW)))) == {}


@pytest.mark.parametrize(
    ("live", "minutes", "is_ahead"), [(FOUR, 30, True), (FOUR, 31, False), (ONE, 30, False)]
)
def test_the_end_of_a_pause_is_announced_if_it_will_soon_take_workers(live, minutes, is_ahead):
    settings = {"paused_until": NOW + timedelta(minutes=minutes)}
    service = outcome(snapshot(TWO, cluster(live), settings=settings))
    assert (Alert.SCALE_DOWN_AHEAD in raised(service)) is is_ahead
