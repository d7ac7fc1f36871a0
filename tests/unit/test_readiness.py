"""When a service is ready, and when a hold or a finding fails a command."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from reconciler.base.deadline import Deadline
from reconciler.controller.shrink_permits import ShrinkPermits
from reconciler.controller.waiting import Look, passes_until_ready
from reconciler.model.counts import Counts
from reconciler.model.desired import Mode, ScaleDown
from reconciler.model.layout import Group
from reconciler.model.outcome import Patch, Report, Result, ServiceOutcome
from reconciler.model.plan import ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.strictness import Strictness
from reconciler.model.temporary import Override, Term
from reconciler.model.workers import Phase, Worker
from reconciler.observe.decode import decode_service
from reconciler.plan.outcome import plan_again
from reconciler.plan.readiness import is_left_alone, lacking
from reconciler.rules.workers import trouble_of
from tests.lab.snapshots import LONG_AGO, NOW, cluster, layout, plan, snapshot

TWO = {"gpu": (2, 1, 4)}
IDLE = Worker("w", "gpu", LONG_AGO)
PENDING, CRASHING, ENDED = (
    replace(IDLE, phase=p) for p in (Phase.PENDING, Phase.CRASHING, Phase.ENDED)
)
LEAVING = replace(IDLE, gone_by=NOW)


def outcome(view):
    return ServiceOutcome(view, plan(view))


@pytest.mark.parametrize(
    ("workers", "autoscaling", "said"),
    [
        ([IDLE, IDLE], False, None),
        ([IDLE, IDLE, ENDED], False, None),
        ([IDLE, PENDING], False, "has 1 of 2 worker pods running, 1 pending."),
        ([CRASHING, LEAVING], False, "has 0 of 2 worker pods running, 1 crashing, 1 terminating."),
        ([IDLE, IDLE, LEAVING], False, "has 1 worker pod too many."),
        ([IDLE] * 4, True, None),
        ([IDLE] * 5, True, "has 1 worker pod too many."),
    ],
)
def test_workers_must_run_and_need_not_be_ready(workers, autoscaling, said):
    view = snapshot(TWO, cluster(TWO, autoscaling=autoscaling), workers={"c": tuple(workers)})
    assert lacking(outcome(view)) == ([f'c: group "gpu" {said}'] if said else [])


def test_a_worker_that_is_named_for_deletion_does_not_count():
    named = [Group("gpu", Counts(2, 1, 4), to_delete=("old",))]
    view = snapshot(TWO, cluster(named), workers={"c": (IDLE, replace(IDLE, name="old"))})
    assert lacking(outcome(view)) == ['c: group "gpu" has 1 of 2 worker pods running.']


@pytest.mark.parametrize(("available", "ready"), [(None, False), (3, False), (4, True), (5, False)])
def test_without_pods_kuberays_own_count_decides(available, ready):
    two_hosts = [Group("gpu", Counts(2, 1, 4), hosts=2)]
    view = snapshot(TWO, cluster(two_hosts, available_workers=available))
    assert (lacking(outcome(view)) == []) is ready


UP = cluster(TWO, available_workers=2)
MORE = TWO | {"cpu": (1, 1, 1)}
TOOK_2 = {"taken_generation": 2, "tracks_generation": True}
CPU_SCALED = {"overrides": (Override("cpu", 2, Term(NOW.replace(year=2031))),)}


@pytest.mark.parametrize(
    ("view", "said", "left_alone"),
    [
        (snapshot(TWO, layout=layout(TWO)), "no cluster yet", False),
        (snapshot(TWO, UP, replace(UP, key=UP.key._replace(name="d"))), "not promoted d", False),
        (snapshot(MORE, UP, layout=layout(MORE)), 'no group "cpu" yet', False),
        (snapshot({"gpu": (3, 1, 4)}, UP), "replicas 2, not 3", False),
        (snapshot({"gpu": (3, 1, 4)}, UP, settings={"mode": Mode.OBSERVE}), "hold observe", True),
        (snapshot(TWO, UP, serve_trouble="no application runs yet"), "Serve is not", False),
        (snapshot(TWO, UP, refusal="ValidationFailed: no"), "Correct the RayService", False),
        (snapshot(TWO, UP, refusal="InitializingTimeout: late"), "create it again", False),
        (snapshot(TWO, UP, layout=layout(MORE)), 'no group "cpu" yet', False),
        (snapshot(TWO, UP, layout=layout([Group("gpu", Counts(2, 1, 4), 2)])), "not begun", False),
        (snapshot(TWO, UP, layout=layout(MORE), rolls=False, settings=CPU_SCALED), '"cpu"', False),
        (snapshot(TWO, cluster(MORE, available_workers=3), layout=layout(TWO)), "not begun", False),
        (snapshot(TWO, UP, generation=3, **TOOK_2), "not taken the latest", False),
        (snapshot(TWO, cluster(TWO, failure="a webhook\nsaid no")), "a webhook said no", False),
        (snapshot(TWO, UP, suspended=True), "suspended", True),
    ],
)
def test_what_else_keeps_a_service_from_being_ready(view, said, left_alone):
    assert said in " ".join(lacking(outcome(view)))
    assert is_left_alone(outcome(view)) is left_alone


class ServeStatus(NamedTuple):
    config: str
    state: str | None  # of its application
    ready: str  # the service's Ready condition
    trouble: str


@pytest.mark.parametrize(
    ServeStatus._fields,
    [
        ServeStatus(config="", state=None, ready="False", trouble=""),
        ServeStatus(
            config="import_path: m:app", state=None, ready="True", trouble="no application runs yet"
        ),
        ServeStatus(config="import_path: m:app", state="RUNNING", ready="True", trouble=""),
        ServeStatus(
            config="import_path: m:app",
            state="RUNNING",
            ready="False",
            trouble="the service is not Ready (Why)",
        ),
        ServeStatus(
            config="",
            state="DEPLOY_FAILED",
            ready="True",
            trouble='application "m" is DEPLOY_FAILED (out of memory)',
        ),
    ],
)
def test_serves_health_is_read_from_the_status(config, state, ready, trouble):
    applications = {"m": {"status": state, "message": "out of\nmemory"}} if state else {}
    raw = {
        "metadata": {"name": "llm", "namespace": "ns", "uid": "u", "resourceVersion": "1"},
        "spec": {"serveConfigV2": config},
        "status": {
            "activeServiceStatus": {"applicationStatuses": applications},
            "conditions": [{"type": "Ready", "status": ready, "reason": "Why"}],
        },
    }
    assert decode_service(raw).serve_trouble == trouble


NOTHING = {}


class Exit(NamedTuple):
    fail_on: tuple
    status: int
    trouble: dict = NOTHING
    allow_invalid: bool = False


@pytest.mark.parametrize(
    Exit._fields,
    [
        Exit(fail_on=(), status=0),
        Exit(fail_on=("paused", "workers-surplus"), status=0),
        Exit(fail_on=("held",), status=5),
        Exit(fail_on=("observe",), status=5),
        Exit(fail_on=("workers-missing",), status=5),
        Exit(fail_on=("held",), trouble={"not_found": ("x",)}, status=3),
        Exit(fail_on=("held",), trouble={"not_found": ("x",)}, allow_invalid=True, status=5),
        Exit(fail_on=("held",), trouble={"unread": {"other": "x"}}, status=4),
    ],
)
def test_status_5_gives_way_to_3_and_4(fail_on, trouble, allow_invalid, status):
    short = cluster(TWO, available_workers=1)
    held = outcome(snapshot({"gpu": (3, 1, 4)}, short, settings={"mode": Mode.OBSERVE}))
    assert Strictness(allow_invalid, fail_on).exit_status(Report((held,), **trouble)) == status


def test_the_limits_of_a_wait_are_spent_for_a_minute():
    five = {"gpu": (5, 0, 5)}
    view = snapshot({"gpu": (0, 0, 5)}, cluster(five))
    shrink = plan(view, max_scale_down=2).clusters[0]
    policy = Policy(max_scale_down=3, scale_down=ScaleDown.ANY)
    patched = replace(
        outcome(view), plan=ServicePlan(view.service), patches=(Patch(shrink, Result.UNKNOWN, 0),)
    )
    shrinks = ShrinkPermits(policy).shrinks([patched], clock=100)

    def next_step(at):
        permits = {"c": {}} | ShrinkPermits(policy, shrinks, at).permits_of(view)
        return (
            plan_again(outcome(view), policy, NOW, permits).plan.clusters[0].groups[0].target.size
        )

    assert next_step(159) == 4
    assert next_step(160) == 2


def look_at(view):
    seen = outcome(view)
    return Look(Report((seen,)), {seen.key: lacking(seen)})


READY, SHORT = look_at(snapshot(TWO, UP)), look_at(snapshot(TWO, cluster(TWO)))
ANOTHER_SPEC = look_at(snapshot(TWO, UP, generation=2))


@pytest.mark.parametrize(
    ("later", "said"),
    [([READY], ""), ([SHORT], "not 2"), ([None], "once"), ([ANOTHER_SPEC, None], "once")],
)
def test_one_ready_look_at_a_spec_is_not_enough_even_at_the_deadline(later, said):
    looks = iter([READY, *later])
    _, missing = passes_until_ready(lambda: next(looks), Deadline(0, "over"))
    text = " ".join(line for lines in missing.values() for line in lines)
    assert said in text
    assert bool(text) == bool(said)
    assert list(looks) == []


class Status(NamedTuple):
    awaits: bool = False
    trouble: str = ""
    role: str = "active"
    conditions: tuple = ()
    state: str = "Running"


@pytest.mark.parametrize(
    Status._fields,
    [
        Status(conditions=("UpgradeInProgress",), awaits=True),
        Status(conditions=("UpgradeInProgress",), role="pending"),
        Status(conditions=()),  # before 1.3
        Status(conditions=("WorkersInSync",)),
        Status(state="WaitForServe", trouble='the service is "WaitForServe"'),
    ],
)
def test_a_generation_is_awaited_only_where_kuberay_keeps_it_current(
    awaits, trouble, role, conditions, state
):
    cluster_status = {"rayClusterName": "c", "applicationStatuses": {"m": {"status": "RUNNING"}}}
    meta = {"name": "llm", "namespace": "ns", "uid": "u", "resourceVersion": "1", "generation": 2}
    status = {
        "observedGeneration": 1,
        "serviceStatus": state,
        f"{role}ServiceStatus": cluster_status,
        "conditions": [{"type": kind, "lastTransitionTime": ""} for kind in conditions],
    }
    service = decode_service({"metadata": meta, "status": status})
    assert service.awaits_kuberay == awaits
    assert service.serve_trouble == trouble


def container(reason, message=None, **more):
    return [{"name": "ray", "state": {"waiting": {"reason": reason, "message": message}}, **more}]


KILLED = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
GATED = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}


@pytest.mark.parametrize(
    ("status", "trouble"),
    [
        ({}, ""),
        ({"containerStatuses": container("ContainerCreating")}, ""),
        ({"conditions": [GATED]}, "SchedulingGated"),
        (
            {
                "initContainerStatuses": container("ErrImagePull", "not found"),
                "containerStatuses": container("PodInitializing"),
            },
            "ErrImagePull: not found",
        ),
        (
            {"containerStatuses": container("CrashLoopBackOff", "back-off 10s", lastState=KILLED)},
            "CrashLoopBackOff: container ray ended with OOMKilled, exit code 137",
        ),
    ],
)
def test_a_pods_reason_is_the_schedulers_or_the_kubelets(status, trouble):
    assert trouble_of({"status": status}) == trouble


def test_each_reason_is_given_once():
    troubles = {"b": "Unschedulable: 2 nodes", "a": "Unschedulable: 3 nodes", "c": "ErrImagePull"}
    workers = tuple(replace(PENDING, name=name, trouble=its) for name, its in troubles.items())
    said = lacking(outcome(snapshot(TWO, cluster(TWO), workers={"c": workers})))
    assert said[1:] == ["Pod a and 1 more: Unschedulable: 3 nodes", "Pod c: ErrImagePull"]


@pytest.mark.parametrize(
    ("workers", "missing"),
    [
        ([IDLE, replace(IDLE, gone_by=LONG_AGO)], True),
        ([IDLE, LEAVING], False),
        ([IDLE, IDLE, replace(IDLE, gone_by=LONG_AGO)], False),
    ],
)
def test_a_worker_that_stays_terminating_is_missing_until_it_is_replaced(workers, missing):
    counted = cluster(TWO, available_workers=len(workers))
    findings = plan(snapshot(TWO, counted, workers={"c": tuple(workers)})).findings
    said = [each.message for each in findings if each.kind == "workers-missing"]
    assert ["w stays Terminating" in message for message in said] == [True] * missing
