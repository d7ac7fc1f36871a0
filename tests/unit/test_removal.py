"""Which workers go, and how many a limit sees."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Group, Writer
from reconciler.model.workers import Phase, Worker
from reconciler.observe.decode_pods import decode_worker
from reconciler.plan.service import plan_service
from tests.unit.snapshots import LONG_AGO, NOW, cluster, layout, plan, reasons, snapshot, targets

KINDS = {
    "r": {"ready": True},
    "i": {},
    "p": {"phase": Phase.PENDING},
    "c": {"phase": Phase.CRASHING},
    "e": {"phase": Phase.ENDED},
    "t": {"ready": True, "gone_by": NOW},
}


def workers(letters, hosts=1):
    """Oldest first: ready, idle, pending, crashing, ended or terminating. Named like `i2`."""
    return tuple(
        Worker(
            f"{letter}{n}",
            "gpu",
            LONG_AGO + timedelta(seconds=n),
            replica=str(n // hosts) if hosts > 1 else None,
            **KINDS[letter],
        )
        for n, letter in enumerate(letters)
    )


def view(letters, live, desired, hosts=1, named=None, **more):
    group = Group("gpu", Counts(*live), hosts, to_delete=named)
    pods = {"c": workers(letters, hosts)}
    return snapshot({"gpu": desired}, cluster([group], available_workers=0, **more), workers=pods)


@pytest.mark.parametrize(
    ("letters", "hosts", "live", "desired", "names"),
    [
        ("irir", 1, 4, 2, "i2 i0"),
        ("rrrr", 1, 4, 3, "r3"),
        ("pcir", 1, 4, 2, "c1 p0"),
        ("rrrpp", 1, 8, 3, "p4 p3"),
        ("rrr", 1, 8, 3, ""),  # the other five were never made
        ("rrri", 1, 3, 2, "i3 r2"),  # one was surplus already
        ("trri", 1, 3, 2, "t0 i3"),  # unnamed, the one that is ending would cost another
        ("erri", 1, 4, 3, "e0"),
        ("rrii", 1, 2, 3, ""),  # no shrink
        ("riiiri", 2, 3, 2, "i2 i3"),
        ("rirprr", 2, 3, 2, "r2 p3"),
        ("rirtri", 2, 3, 2, "t3"),  # KubeRay takes its other host too
    ],
)
def test_those_not_running_go_first_then_the_unready_then_the_newest(
    letters, hosts, live, desired, names
):
    ((group,),) = (
        c.groups for c in plan(view(letters, (live, 0, 9), (desired, 0, 9), hosts)).clusters
    )
    assert " ".join(group.to_delete or ()) == names


@pytest.mark.parametrize(
    ("letters", "live", "desired", "autoscaling", "limit", "target"),
    [
        ("r" * 8, (1, 1, 10), (None, 1, 2), True, 0, (1, 1, 10)),
        ("r" * 8, (1, 1, 10), (None, 1, 2), True, 2, (1, 1, 6)),
        ("rr", (8, 1, 10), (None, 1, 2), True, 0, (8, 1, 2)),
        ("rrr", (8, 0, 8), (3, 0, 8), False, 0, (3, 0, 8)),
        ("rrr", (8, 0, 8), (0, 0, 8), False, 1, (2, 0, 8)),
        ("rrrrrr", (4, 0, 8), (0, 0, 8), False, 1, (3, 0, 8)),
        ("rrrrrr", (6, 9, 2), (2, 0, 8), False, 1, (5, 0, 8)),  # KubeRay had stopped at six
    ],
)
def test_limits_count_the_pods_that_exist(letters, live, desired, autoscaling, limit, target):
    (result,) = plan(
        view(letters, live, desired, autoscaling=autoscaling), max_scale_down=limit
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
    assert decode_worker(pod)[1].starting is starting


def test_a_run_takes_back_only_those_of_its_own_workers_that_exist():
    raised = view("rrpp", (50, 0, 50), (0, 0, 50))
    allowances = {"c": Allowance(permitted=True, gained={"gpu": 48})}
    (result,) = plan_service(raised, Policy(max_scale_down=0), NOW, allowances).clusters
    assert (targets(result), result.groups[0].remove) == ({"gpu": (2, 0, 50)}, ("p3", "p2"))


@pytest.mark.parametrize(("desired", "held"), [(1, True), (6, False)])
def test_another_number_of_hosts_holds_a_shrink_and_no_growth(desired, held):
    before = view("rrrr", (4, 0, 9), (desired, 0, 9))
    wanted = replace(before.service, layout=layout([Group("gpu", Counts(desired, 0, 9), hosts=4)]))
    assert reasons(plan(replace(before, service=wanted)).clusters[0]) == ["reshaped"] * held


@pytest.mark.parametrize(
    ("letters", "written_ago", "autoscaling", "surplus"),
    [
        ("rr", 61, False, True),
        ("rr", 59, False, False),
        ("rt", 61, False, False),
        ("re", 61, False, False),
        ("rr", 61, True, False),
        ("rrr", 61, True, True),
    ],
)
def test_workers_are_surplus_once_they_have_had_time_to_go(
    letters, written_ago, autoscaling, surplus
):
    writer = Writer("raydrift", NOW - timedelta(seconds=written_ago))
    result = plan(view(letters, (1, 0, 2), (1, 0, 2), autoscaling=autoscaling, last_writer=writer))
    assert ("workers-surplus" in {finding.kind for finding in result.findings}) == surplus


@given(st.data(), st.integers(1, 3), st.integers(0, 6), st.none() | st.integers(0, 3))
def test_whole_replicas_go_within_the_limit_and_the_counts_are_those_of_any(
    data, hosts, desired, limit
):
    replicas = data.draw(st.integers(0, 6))
    letters = data.draw(st.text("ripc", min_size=replicas * hosts, max_size=replicas * hosts))
    before = view(letters, (replicas, 0, 9), (desired, 0, 9), hosts)
    (group,) = plan(before, max_scale_down=limit).clusters[0].groups
    (unnamed,) = plan(before, max_scale_down=limit, scale_down=ScaleDown.ANY).clusters[0].groups
    assert (unnamed.target, unnamed.to_delete) == (group.target, None)
    assert len(group.remove) == max(0, replicas - group.target.replicas) * hosts
    assert limit is None or len(group.remove) <= limit * hosts
    assert set(Counter(int(name[1:]) // hosts for name in group.remove).values()) <= {hosts}
    if hosts == 1 and any(name.startswith("r") for name in group.remove):
        assert all(each.ready for each in group.workers if each.name not in group.remove)


def test_pods_that_are_ending_count_as_losses_where_they_will_not_be_named():
    before = view("ttrr", (4, 0, 9), (2, 0, 9))
    (named,), (unnamed,) = (
        plan(before, max_scale_down=0, scale_down=mode).clusters
        for mode in (ScaleDown.IDLE_FIRST, ScaleDown.ANY)
    )
    assert (reasons(named), named.groups[0].to_delete) == ([], ("t0", "t1"))
    assert reasons(unnamed) == ["scale-down-limit"]


def test_a_replica_that_lacks_a_host_still_counts():
    before = view("rrrrrr", (3, 0, 9), (2, 0, 9), hosts=2)
    halves = replace(before, workers={"c": before.workers["c"][::2]})
    assert reasons(plan(halves, max_scale_down=0).clusters[0]) == ["scale-down-limit"]
