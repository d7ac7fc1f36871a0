"""Which workers go, and how many a limit sees."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.layout import Group
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Writer
from reconciler.model.workers import Phase, Worker
from reconciler.plan.service import plan_service
from reconciler.rules.workers import read_worker
from tests.lab.snapshots import LONG_AGO, NOW, cluster, layout, plan, reasons, snapshot, targets

READY, IDLE, PENDING = "ready", "idle", "pending"
CRASHING, ENDED, TERMINATING = "crashing", "ended", "terminating"
KINDS = {
    READY: {"ready": True},
    IDLE: {},
    PENDING: {"phase": Phase.PENDING},
    CRASHING: {"phase": Phase.CRASHING},
    ENDED: {"phase": Phase.ENDED},
    TERMINATING: {"ready": True, "gone_by": NOW},
}


def workers(pods, hosts=1):
    """One of each kind given, oldest first, named like `idle-2`."""
    return tuple(
        Worker(
            f"{kind}-{n}",
            "gpu",
            LONG_AGO + timedelta(seconds=n),
            replica=str(n // hosts) if hosts > 1 else None,
            **KINDS[kind],
        )
        for n, kind in enumerate(pods)
    )


def view(pods, live, desired, hosts=1, named=None, **more):
    group = Group("gpu", Counts(*live), hosts, to_delete=named)
    by_cluster = {"c": workers(pods, hosts)}
    return snapshot(
        {"gpu": desired}, cluster([group], available_workers=0, **more), workers=by_cluster
    )


class Order(NamedTuple):
    pods: list  # oldest first
    live: int  # replicas
    desired: int
    names: str  # in workersToDelete
    hosts: int = 1


@pytest.mark.parametrize(
    Order._fields,
    [
        Order(pods=[IDLE, READY, IDLE, READY], live=4, desired=2, names="idle-2 idle-0"),
        Order(pods=[READY] * 4, live=4, desired=3, names="ready-3"),
        Order(
            pods=[PENDING, CRASHING, IDLE, READY], live=4, desired=2, names="crashing-1 pending-0"
        ),
        Order(
            pods=[READY, READY, READY, PENDING, PENDING],
            live=8,
            desired=3,
            names="pending-4 pending-3",
        ),
        # the other five were never made
        Order(pods=[READY, READY, READY], live=8, desired=3, names=""),
        # one was surplus already
        Order(pods=[READY, READY, READY, IDLE], live=3, desired=2, names="idle-3 ready-2"),
        # unnamed, the one that is ending would cost another
        Order(
            pods=[TERMINATING, READY, READY, IDLE], live=3, desired=2, names="terminating-0 idle-3"
        ),
        Order(pods=[ENDED, READY, READY, IDLE], live=4, desired=3, names="ended-0"),
        Order(pods=[READY, READY, IDLE, IDLE], live=2, desired=3, names=""),  # no shrink
        Order(
            pods=[READY, IDLE, IDLE, IDLE, READY, IDLE],
            hosts=2,
            live=3,
            desired=2,
            names="idle-2 idle-3",
        ),
        Order(
            pods=[READY, IDLE, READY, PENDING, READY, READY],
            hosts=2,
            live=3,
            desired=2,
            names="ready-2 pending-3",
        ),
        # KubeRay takes its other host too
        Order(
            pods=[READY, IDLE, READY, TERMINATING, READY, IDLE],
            hosts=2,
            live=3,
            desired=2,
            names="terminating-3",
        ),
    ],
)
def test_those_not_running_go_first_then_the_unready_then_the_newest(
    pods, hosts, live, desired, names
):
    ((group,),) = (
        c.groups for c in plan(view(pods, (live, 0, 9), (desired, 0, 9), hosts)).clusters
    )
    assert " ".join(group.to_delete or ()) == names


class Limit(NamedTuple):
    """Counts are (replicas, minReplicas, maxReplicas). None leaves one unmanaged."""

    pods: list
    live: tuple
    desired: tuple
    limit: int
    target: tuple
    autoscaling: bool = False


@pytest.mark.parametrize(
    Limit._fields,
    [
        Limit(
            pods=[READY] * 8,
            live=(1, 1, 10),
            desired=(None, 1, 2),
            autoscaling=True,
            limit=0,
            target=(1, 1, 10),
        ),
        Limit(
            pods=[READY] * 8,
            live=(1, 1, 10),
            desired=(None, 1, 2),
            autoscaling=True,
            limit=2,
            target=(1, 1, 6),
        ),
        Limit(
            pods=[READY, READY],
            live=(8, 1, 10),
            desired=(None, 1, 2),
            autoscaling=True,
            limit=0,
            target=(8, 1, 2),
        ),
        Limit(
            pods=[READY, READY, READY], live=(8, 0, 8), desired=(3, 0, 8), limit=0, target=(3, 0, 8)
        ),
        Limit(
            pods=[READY, READY, READY], live=(8, 0, 8), desired=(0, 0, 8), limit=1, target=(2, 0, 8)
        ),
        Limit(pods=[READY] * 6, live=(4, 0, 8), desired=(0, 0, 8), limit=1, target=(3, 0, 8)),
        # KubeRay had stopped at six
        Limit(pods=[READY] * 6, live=(6, 9, 2), desired=(2, 0, 8), limit=1, target=(5, 0, 8)),
    ],
)
def test_limits_count_the_pods_that_exist(pods, live, desired, autoscaling, limit, target):
    (result,) = plan(
        view(pods, live, desired, autoscaling=autoscaling), max_scale_down=limit
    ).clusters
    assert targets(result) == {"gpu": target}
    assert not (autoscaling and result.groups[0].to_delete)


@pytest.mark.parametrize(("running", "limit", "maximum"), [(1, 0, 1), (3, 0, 4), (3, 1, 2)])
def test_without_pods_an_autoscaled_group_counts_what_kuberay_reports(running, limit, maximum):
    live = cluster({"gpu": (1, 1, 4)}, autoscaling=True, available_workers=running)
    (result,) = plan(snapshot({"gpu": (None, 1, 1)}, live), max_scale_down=limit).clusters
    assert targets(result) == {"gpu": (1, 1, maximum)}


@pytest.mark.parametrize(
    ("initialized", "reason", "starting"),
    [
        ("True", "PodInitializing", True),
        ("True", "ContainerCreating", True),
        ("False", "PodInitializing", False),
        ("True", "ImagePullBackOff", False),
    ],
)
def test_a_pending_pod_may_run_ray_once_its_containers_are_started(initialized, reason, starting):
    meta = {"name": "w", "namespace": "ns", "labels": {}, "creationTimestamp": NOW.isoformat()}
    status = {
        "phase": "Pending",
        "conditions": [{"type": "Initialized", "status": initialized}],
        "containerStatuses": [{"name": "ray", "state": {"waiting": {"reason": reason}}}],
    }
    pod = {"metadata": meta, "spec": {"containers": [{"name": "ray"}]}, "status": status}
    assert read_worker(pod, {"": "ray"}).starting is starting


def test_a_run_takes_back_only_those_of_its_own_workers_that_exist():
    raised = view([READY, READY, PENDING, PENDING], (50, 0, 50), (0, 0, 50))
    allowances = {"c": Allowance(permitted=True, gained={"gpu": 48})}
    (result,) = plan_service(raised, Policy(max_scale_down=0), NOW, allowances).clusters
    assert targets(result) == {"gpu": (2, 0, 50)}
    assert result.groups[0].remove == ("pending-3", "pending-2")


@pytest.mark.parametrize(("desired", "held"), [(1, True), (6, False)])
def test_another_number_of_hosts_holds_a_shrink_and_no_growth(desired, held):
    before = view([READY] * 4, (4, 0, 9), (desired, 0, 9))
    wanted = replace(before.service, layout=layout([Group("gpu", Counts(desired, 0, 9), hosts=4)]))
    assert reasons(plan(replace(before, service=wanted)).clusters[0]) == ["reshaped"] * held


class Surplus(NamedTuple):
    pods: list
    written_ago: int  # seconds
    surplus: bool
    autoscaling: bool = False


@pytest.mark.parametrize(
    Surplus._fields,
    [
        Surplus(pods=[READY, READY], written_ago=61, surplus=True),
        Surplus(pods=[READY, READY], written_ago=59, surplus=False),
        Surplus(pods=[READY, TERMINATING], written_ago=61, surplus=False),
        Surplus(pods=[READY, ENDED], written_ago=61, surplus=False),
        Surplus(pods=[READY, READY], written_ago=61, autoscaling=True, surplus=False),
        Surplus(pods=[READY, READY, READY], written_ago=61, autoscaling=True, surplus=True),
    ],
)
def test_workers_are_surplus_once_they_have_had_time_to_go(pods, written_ago, autoscaling, surplus):
    writer = Writer("raydrift", NOW - timedelta(seconds=written_ago))
    result = plan(view(pods, (1, 0, 2), (1, 0, 2), autoscaling=autoscaling, last_writer=writer))
    assert ("workers-surplus" in {finding.kind for finding in result.findings}) == surplus


@given(st.data(), st.integers(1, 3), st.integers(0, 6), st.none() | st.integers(0, 3))
def test_whole_replicas_go_within_the_limit_and_the_counts_are_those_of_any(
    data, hosts, desired, limit
):
    replicas = data.draw(st.integers(0, 6))
    kinds = st.sampled_from([READY, IDLE, PENDING, CRASHING])
    pods = data.draw(st.lists(kinds, min_size=replicas * hosts, max_size=replicas * hosts))
    before = view(pods, (replicas, 0, 9), (desired, 0, 9), hosts)
    (group,) = plan(before, max_scale_down=limit).clusters[0].groups
    (unnamed,) = plan(before, max_scale_down=limit, scale_down=ScaleDown.ANY).clusters[0].groups
    assert unnamed.target == group.target
    assert unnamed.to_delete is None
    assert len(group.remove) == max(0, replicas - group.target.replicas) * hosts
    assert limit is None or len(group.remove) <= limit * hosts
    assert set(Counter(int(name.split("-")[1]) // hosts for name in group.remove).values()) <= {
        hosts
    }
    if hosts == 1 and any(name.startswith(READY) for name in group.remove):
        assert all(each.ready for each in group.observed.workers if each.name not in group.remove)


def test_pods_that_are_ending_count_as_losses_where_they_will_not_be_named():
    before = view([TERMINATING, TERMINATING, READY, READY], (4, 0, 9), (2, 0, 9))
    (named,), (unnamed,) = (
        plan(before, max_scale_down=0, scale_down=mode).clusters
        for mode in (ScaleDown.IDLE_FIRST, ScaleDown.ANY)
    )
    assert reasons(named) == []
    assert named.groups[0].to_delete == ("terminating-0", "terminating-1")
    assert reasons(unnamed) == ["scale-down-limit"]


def test_a_replica_that_lacks_a_host_still_counts():
    before = view([READY] * 6, (3, 0, 9), (2, 0, 9), hosts=2)
    halves = replace(before, workers={"c": before.workers["c"][::2]})
    assert reasons(plan(halves, max_scale_down=0).clusters[0]) == ["scale-down-limit"]
