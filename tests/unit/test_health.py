"""A service's health, and what `status` makes of a fleet's."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import pytest

from reconciler.model.counts import Counts
from reconciler.model.layout import Group
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.plan import Finding, FindingKind
from reconciler.model.rollout import Proposal, Rollout
from reconciler.model.snapshot import Application, Key, Role, Snapshot, UnreadyHead
from reconciler.model.temporary import Override, Term
from reconciler.model.workers import Phase, Worker
from reconciler.observe.decode import decode_service
from reconciler.plan.health import health_of
from reconciler.plan.readiness import lacking
from reconciler.report.render.metrics import PROBLEM, ReportCollector, RunFacts
from reconciler.report.render.status import remarks, worst_first
from tests.lab.inputs import check_files, service_text
from tests.lab.snapshots import LONG_AGO, NOW, cluster, layout, plan, snapshot

TWO, NONE = {"gpu": (2, 0, 4)}, {"gpu": (0, 0, 4)}
IDLE = Worker("w", "gpu", LONG_AGO)
STARTING = replace(IDLE, phase=Phase.PENDING)
NO_ROOM = replace(STARTING, trouble="Unschedulable: 0/3 nodes are available.")
NO_IMAGE = replace(STARTING, trouble="ErrImagePull: not found")
CRASHING = replace(IDLE, phase=Phase.CRASHING)
EVICTED = replace(IDLE, gone_by=NOW + timedelta(minutes=9))
LOST = replace(IDLE, gone_by=LONG_AGO)
UNLABELLED = replace(IDLE, group="")
FORBIDDEN = 'pods "c-gpu-x7k2p" is forbidden: violates PodSecurity "restricted:latest"'
SUSPENDED_GROUP = [Group("gpu", Counts(2, 0, 4)), Group("cpu", Counts(1, 1, 1), suspend=True)]
TIMED_OUT = dict.fromkeys(("refusal", "unready"), "InitializingTimeout: late")
SCALED_TO_0 = {"overrides": (Override("gpu", 0, Term(NOW.replace(year=2031)), recorded=True),)}


def serving(*workers, groups=TWO, desired=TWO, active=None, **service):
    return snapshot(desired, cluster(groups, **active or {}), workers={"c": workers}, **service)


def rolling(*new, old=(IDLE, IDLE), pending=None, **service):
    clusters = cluster(TWO), cluster(TWO, "d", **pending or {})
    return snapshot(TWO, *clusters, workers={"c": old, "d": new}, **service)


def application(state, role=Role.ACTIVE):
    return {"applications": (Application(role, "m", state, "hunter2"),), "serve_trouble": "hunter2"}


def head(reason, since=LONG_AGO):
    return {"unready_head": UnreadyHead(reason, "", since)}


class Case(NamedTuple):
    view: Snapshot
    health: str | None
    says: str = ""


CASES = {
    "idle workers are not Ready": Case(serving(IDLE, IDLE), "healthy"),
    "scaled to zero": Case(serving(groups=NONE, desired=NONE), "healthy"),
    "overridden to zero": Case(serving(groups=NONE, settings=SCALED_TO_0), "healthy"),
    "the autoscaler needs none": Case(
        serving(groups=NONE, active={"autoscaling": True}), "healthy"
    ),
    "a shrink's last pod": Case(serving(IDLE, IDLE, EVICTED), "healthy"),
    "a new config": Case(serving(IDLE, IDLE, **application("DEPLOYING")), "healthy", "DEPLOYING"),
    "deleted": Case(serving(deleting=True, suspended=True, finalizers=("a/b",)), "deleting", "a/b"),
    "suspended": Case(serving(suspended=True, unready="SuspendComplete"), "suspended"),
    "its cluster is suspended": Case(serving(active={"suspended": True}), "suspended"),
    "new": Case(snapshot(TWO, has_served=False), "starting"),
    "new, with no room": Case(serving(NO_ROOM, has_served=False), "starting", "0/3 nodes"),
    "new, with no port": Case(
        serving(has_served=False, lacks_serve_port=True), "starting", 'named "serve"'
    ),
    "given up": Case(snapshot(TWO, has_served=False, **TIMED_OUT), "down", "create it again"),
    "the head was evicted": Case(
        serving(IDLE, IDLE, unready="ZeroServeEndpoints", active=head("Unknown")),
        "down",
        "ZeroServeEndpoints. The head pod of c is not ready, and may have no node",
    ),
    "no worker runs": Case(serving(CRASHING, NO_IMAGE), "down", "1 crashing, 1 pending"),
    "a lost node": Case(serving(LOST, LOST), "down", "2 stuck in Terminating"),
    "somebody set it to zero": Case(serving(groups=NONE), "down", "c asks for none"),
    "only a pod for debugging": Case(serving(UNLABELLED), "down", "none runs"),
    "down in a stuck roll": Case(rolling(NO_ROOM, old=()), "down"),
    "a roll with no room": Case(
        rolling(NO_ROOM, NO_ROOM), "stuck", "Unschedulable: 0/3 nodes are available. Add nodes"
    ),
    "a roll with no image": Case(rolling(NO_IMAGE), "stuck", "ErrImagePull: not found"),
    "a roll that crashes": Case(rolling(CRASHING), "stuck", "cannot start"),
    "a roll whose pods are refused": Case(
        rolling(pending={"failure": FORBIDDEN}), "stuck", "the pod is forbidden"
    ),
    "a roll whose head has no node": Case(rolling(pending=head("Unknown")), "stuck", "no node"),
    "a roll whose head has no image": Case(
        rolling(pending=head("ErrImagePull", NOW)), "stuck", "ErrImagePull"
    ),
    "a roll that Serve fails": Case(
        rolling(IDLE, **application("DEPLOY_FAILED", Role.PENDING)), "stuck", "hunter2"
    ),
    "a roll with no port": Case(rolling(lacks_serve_port=True), "stuck", 'named "serve"'),
    "unhealthy": Case(serving(IDLE, IDLE, **application("UNHEALTHY")), "degraded", "hunter2"),
    "growing": Case(serving(IDLE, STARTING), "degraded", "1 of 2 worker pods running, 1 starting."),
    "evicted, and serving on": Case(serving(EVICTED, EVICTED), "degraded", "2 shutting down"),
    "Pod Security": Case(serving(IDLE, active={"failure": FORBIDDEN}), "degraded", "PodSecurity"),
    "a refused RayCluster": Case(
        serving(IDLE, groups=SUSPENDED_GROUP, active={"autoscaling": True}),
        "degraded",
        "cannot be suspended under autoscaling",
    ),
    "workers serve with no head": Case(
        serving(IDLE, IDLE, active=head("CrashLoopBackOff")), "degraded", "CrashLoopBackOff"
    ),
    "a failure before KubeRay 1.3": Case(
        serving(IDLE, IDLE, serve_trouble="the service is X"), "degraded", "is X"
    ),
    "short in a roll": Case(rolling(STARTING, old=(IDLE,)), "degraded"),
    "a roll hides the applications": Case(rolling(STARTING, serve_trouble="none"), "rolling"),
    "a roll whose head is new": Case(rolling(pending=head("Unknown", NOW)), "rolling"),
    "pods unseen, all there": Case(snapshot(TWO, cluster(TWO, available_workers=2)), "healthy"),
    "pods unseen, one there": Case(snapshot(TWO, cluster(TWO, available_workers=1)), "degraded"),
    "pods unseen, none there": Case(snapshot(TWO, cluster(TWO, available_workers=0)), "down"),
    "pods unseen and uncounted": Case(snapshot(TWO, cluster(TWO)), None),
    "its cluster is not here": Case(snapshot(TWO, named=((Role.ACTIVE, "c"),)), None),
    "only a manifest": Case(
        snapshot(TWO, has_served=False, proposal=Proposal(Rollout.CREATE)), None
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_first_health_that_fits_wins(case):
    health = health_of(case.view, NOW)
    assert (health and health.state) == case.health
    if health:
        assert case.says in health.message
        assert "hunter2" not in health.summary


@pytest.mark.parametrize(
    ("view", "pushed"),
    [
        (serving(IDLE, IDLE), []),
        (serving(IDLE, NO_ROOM), ["degraded"]),
        (serving(NO_ROOM, NO_ROOM), ["down"]),
        (rolling(NO_ROOM, NO_ROOM), ["stuck"]),
    ],
)
def test_a_run_pushes_bad_health_as_a_problem_that_raises_no_alert(view, pushed):
    collector = ReportCollector(Report((outcome(view),)), RunFacts(0, 0))
    (problems,) = (metric for metric in collector.collect() if metric.name == PROBLEM)
    reasons = [each.labels["reason"] for each in problems.samples if "alert" not in each.labels]
    assert reasons == pushed


def test_the_summary_stays_the_same_while_pods_and_retries_come_and_go():
    def summary(pod, trouble):
        failing = replace(NO_IMAGE, name=pod, trouble=trouble)
        refused = {"failure": FORBIDDEN.replace("x7k2p", pod)}
        return health_of(serving(IDLE, failing, active=refused), NOW).summary

    assert summary("a", "ErrImagePull: no") == summary("b", "ImagePullBackOff: later")


def decoded(ready=None, active=None, spec=None, **status):
    meta = {"name": "llm", "namespace": "ns", "uid": "u", "resourceVersion": "1"}
    status["activeServiceStatus"] = {"rayClusterName": active}
    status["conditions"] = [{"type": "Ready", "status": "False", "reason": ready}] if ready else []
    return decode_service({"metadata": meta, "spec": spec, "status": status})


@pytest.mark.parametrize(
    ("service", "health"),
    [
        (decoded(), "starting"),
        (decoded("Initializing", "c"), "starting"),
        (decoded("ZeroServeEndpoints", "c"), "down"),
        (decoded("InitializingTimeout"), "down"),
        (decoded("ValidationFailed"), "down"),
        (decoded("ValidationFailed", observedGeneration=2), "starting"),  # it was corrected
        (decoded(active="c", serviceStatus="Running"), "healthy"),  # before 1.3
    ],
)
def test_kuberays_reasons_tell_starting_from_down(service, health):
    assert health_of(replace(serving(IDLE, IDLE), service=service), NOW).state == health


def outcome(view):
    return ServiceOutcome(view, plan(view))


@pytest.mark.parametrize(
    ("names", "more", "lacks"),
    [
        (["dashboard", None], {}, True),
        (["server"], {}, True),
        (["dashboard", "serve"], {}, False),
        (["serve-grpc"], {}, False),
        ([], {}, False),
        (["dashboard"], {"serveService": {}}, False),
    ],
)
def test_wait_and_validate_name_a_missing_serve_port(names, more, lacks):
    ports = [{"containerPort": 1} | ({"name": name} if name else {}) for name in names]
    config = {"headGroupSpec": {"template": {"spec": {"containers": [{"ports": ports}]}}}}
    service = decoded(spec={"rayClusterConfig": config, "serveConfigV2": "import_path"} | more)
    view = serving(
        IDLE, IDLE, serve_trouble=service.serve_trouble, lacks_serve_port=service.lacks_serve_port
    )
    (said,) = lacking(outcome(view))
    assert ('none is named "serve"' in said) is lacks

    text = service_text(TWO, annotations={"raydrift.io/source": "rayservice"}, **config)
    text += "".join(f"  {key}: {value}\n" for key, value in more.items())
    warnings = check_files({"llm.yaml": text}).warnings
    assert ['none is named "serve"' in str(each) for each in warnings] == [True] * lacks


def test_a_pod_with_no_group_label_is_no_worker():
    counted = {"available_workers": 3}
    kept = outcome(serving(IDLE, IDLE, UNLABELLED, active=counted))
    assert lacking(kept) == []
    assert kept.plan.findings == ()


@pytest.mark.parametrize(
    ("view", "said"),
    [
        (serving(IDLE, STARTING, active={"available_workers": 1}), "Look for Pending pods"),
        (serving(IDLE, NO_ROOM, active={"available_workers": 1}), "0/3 nodes are available"),
        (serving(IDLE, active={"available_workers": 1}), "No pod is Pending: see KubeRay's Events"),
        (serving(IDLE, UNLABELLED, active={"available_workers": 2}), "1 of 2 worker pods"),
        (serving(IDLE, active={"available_workers": 1, "failure": FORBIDDEN}), "PodSecurity"),
        (
            serving(groups=SUSPENDED_GROUP, active={"available_workers": 0, "autoscaling": True}),
            "KubeRay refuses c",
        ),
    ],
)
def test_missing_workers_point_at_their_cause(view, said):
    (missing,) = (each for each in plan(view).findings if each.kind == "workers-missing")
    assert said in missing.message


def test_no_cluster_is_promised_after_the_initializing_timeout():
    given_up = outcome(snapshot(TWO, layout=layout(TWO), **TIMED_OUT))
    assert "KubeRay will make none" in lacking(given_up)[0]
    assert "KubeRay will make none" in given_up.plan.skipped[0]


def test_a_failed_application_of_the_new_cluster_is_told_in_a_roll():
    view = rolling(IDLE, IDLE, **application("DEPLOY_FAILED", Role.PENDING))
    assert "is DEPLOY_FAILED (hunter2)" in lacking(outcome(view))[1]


def test_in_a_roll_only_the_new_cluster_is_told_to_lower_serves_replicas():
    needs = "applications: [{deployments: [{num_replicas: 2, ray_actor_options: {num_gpus: 1}}]}]"
    view = snapshot({"gpu": (1, 0, 4)}, cluster(TWO), cluster(TWO, "d"), serve_config=needs)
    old, new = (each for each in plan(view).warnings if "Serve's configuration" in each)
    assert "no edit of Serve's config reaches this cluster" in old
    assert "Lower Serve's replicas" in new


def fleet(**views):
    named = (
        replace(view, service=replace(view.service, key=Key(f"team-{name}", name)))
        for name, view in views.items()
    )
    return Report(tuple(map(outcome, named)), policy_problems=frozenset())


def test_status_lists_the_worst_first():
    report = fleet(
        fine=serving(IDLE, IDLE),
        rolling=rolling(),
        drifted=serving(IDLE, IDLE, desired={"gpu": (3, 0, 4)}),
        degraded=serving(IDLE),
        stuck=rolling(NO_ROOM),
        down=serving(),
    )
    listed = [each.outcome.key.name for each in worst_first(report, NOW)]
    assert listed == ["down", "stuck", "degraded", "drifted", "rolling", "fine"]


def test_what_concerns_the_whole_fleet_is_said_once():
    overruled = {f"s{n}": serving(layout=layout({"gpu": (n + 3, 0, 999)})) for n in range(200)}
    report = fleet(**overruled, other=serving(IDLE))
    lines = list(remarks(report, NOW))
    assert [line.split(": ")[1] for line in lines] == [
        "down",
        "overruled",
        "not covered",
        "degraded",
    ]
    assert lines[0].endswith("team-s6/s6, 193 more.")


@pytest.mark.parametrize(
    ("kind", "state"),
    [
        (FindingKind.REVERTED, "drifted"),
        (FindingKind.NOTHING_MANAGED, "in-sync"),
        (FindingKind.FOREIGN_CLUSTER, "in-sync"),
    ],
)
def test_status_gives_the_message_of_a_finding_that_stops_raydrift(kind, state):
    found = outcome(serving(IDLE, IDLE))
    report = Report(
        (replace(found, plan=replace(found.plan, findings=(Finding(kind, "c", "X."),))),)
    )
    (standing,) = worst_first(report, NOW)
    assert standing.state == state
    assert list(remarks(report, NOW)) == [f"ns/llm: {kind}: X."]
