"""Which workers `graceful` takes, drains or keeps, for each account that Ray may give."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.outcome import Patch, Report, Result, ServiceOutcome
from reconciler.model.plan import DRAIN_MARK, Allowance, ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.ray import (
    LabelRule,
    Need,
    Node,
    NodeState,
    OnDrain,
    RayState,
    Unreachable,
    Work,
)
from reconciler.model.snapshot import Group, Proposal, Rollout, Writer
from reconciler.model.workers import Phase, Worker
from reconciler.plan.permits import permits_used
from reconciler.plan.readiness import lacking
from reconciler.plan.service import plan_service
from reconciler.plan.workers.removal import marks_first
from reconciler.report.render.scale import lost_meanwhile
from reconciler.report.render.table import diff_table
from tests.unit.snapshots import LONG_AGO, NOW, cluster, layout, reasons, snapshot

GPU = {"GPU": 1}
IN_ZONE_A = LabelRule("zone", frozenset("a"))
HEAD = Node("head", "head", NodeState.BUSY, LONG_AGO, head=True)
# Each worker has one GPU. A letter gives its node's state, and the fate of what it holds.
KINDS = {
    "i": (NodeState.IDLE, None),
    "m": (NodeState.IDLE, None),  # marked by a run that was killed before its drain
    "r": (NodeState.BUSY, OnDrain.MOVES),  # a Serve replica
    "a": (NodeState.BUSY, OnDrain.STAYS),  # an actor, or a bundle
    "t": (NodeState.BUSY, OnDrain.ENDS),  # tasks
    "d": (NodeState.DRAINING, OnDrain.MOVES),
    "l": (NodeState.LEFT, None),  # after its drain
    "p": (None, None),  # Pending
    "j": (None, None),  # its container has just started
    "x": (None, None),  # it started long ago, and never joined
}


def fleet(hosts=1, **groups):
    """Workers by group, oldest first, named like `i2`, and Ray's account of them."""
    workers, nodes, work = [], [HEAD], []
    for group, letters in groups.items():
        for position, letter in enumerate(letters):
            name, created = f"{letter}{len(workers)}", LONG_AGO + timedelta(seconds=position)
            worker = Worker(name, group, created, ready=letter == "r", started=created)
            if letter in "pj":
                phase, started = (Phase.PENDING, None) if letter == "p" else (Phase.RUNNING, NOW)
                worker = replace(worker, phase=phase, started=started)
            workers.append(replace(worker, replica=str(position // hosts) if hosts > 1 else None))
            state, on_drain = KINDS[letter]
            if state:
                nodes.append(Node(name, name, state, created, {} if on_drain else GPU))
            if on_drain:
                here = frozenset([name])
                work.append(Work(f"work {name}", on_drain, here, here, (Need(GPU),)))
    return tuple(workers), RayState(tuple(nodes), tuple(work), "2.60.0")


def plan(workers, answer, desired, hosts=1, autoscaling=False, permitted=True, vacant=0, **more):
    """`desired` is each group's replicas, or its maximum under autoscaling."""
    groups = []
    for name in desired:
        own = [worker.name for worker in workers if worker.group == name]
        marks = tuple(DRAIN_MARK + pod for pod in own if pod[0] in "dlm")
        groups.append(
            Group(name, Counts(len(own) // hosts + vacant, 0, 99), hosts, to_delete=marks or None)
        )
    wanted = {name: (None, 0, n) if autoscaling else (n, 0, 99) for name, n in desired.items()}
    live = cluster(groups, autoscaling=autoscaling, available_workers=0)
    view = snapshot(wanted, live, workers={"c": workers}, settings=more.pop("settings", None))
    policy = Policy(**{"scale_down": ScaleDown.GRACEFUL} | more)
    ray_answers = {"c": answer} if answer else {}
    return plan_service(view, policy, NOW, {"c": Allowance(permitted)}, ray_answers).clusters[0]


def summary(planned):
    """The sizes, the pods named, the pods to drain, and the holds."""
    return (
        tuple(group.target.size for group in planned.groups),
        " ".join(pod for group in planned.groups for pod in group.remove),
        " ".join(drain.pod for drain in planned.drains),
        " ".join(reasons(planned)),
    )


def marks(planned):
    lists = (g.live.to_delete if g.to_delete is None else g.to_delete for g in planned.groups)
    names = [name for each in lists for name in each or ()]
    return {name.removeprefix(DRAIN_MARK) for name in names if name.startswith(DRAIN_MARK)}


@pytest.mark.parametrize(
    ("gpu", "other", "desired", "expected"),
    [
        ("irir", "", (2, 0), ((2, 0), "i2 i0", "i2 i0", "")),
        ("rri", "", (1, 0), ((2, 0), "i2", "i2", "workers-busy")),
        ("rr", "", (1, 0), ((2, 0), "", "", "workers-busy")),
        ("ira", "", (2, 0), ((2, 0), "i0", "i0", "")),  # the newest is unready, but not idle
        ("aa", "ii", (1, 2), ((2, 2), "", "", "workers-busy")),
        ("rr", "ii", (0, 2), ((2, 2), "", "r1 r0", "draining")),
        ("rr", "i", (0, 1), ((2, 1), "", "r1", "draining workers-busy")),
        ("rt", "i", (1, 1), ((2, 1), "", "t1", "draining")),
        ("r", "ii", (0, 1), ((1, 1), "i2", "r0 i2", "draining")),
        ("r", "i", (0, 0), ((1, 0), "i1", "i1", "workers-busy")),
        ("rrppp", "", (2, 0), ((2, 0), "p4 p3 p2", "", "")),
        ("rx", "", (1, 0), ((1, 0), "x1", "", "")),
        ("rj", "", (1, 0), ((2, 0), "", "", "workers-busy")),
        # Growth comes first.
        ("rr", "", (0, 2), ((2, 2), "", "", "waiting-for-workers")),
        ("ri", "ip", (1, 2), ((2, 2), "", "", "waiting-for-workers")),
        ("ri", "ij", (1, 2), ((2, 2), "", "", "waiting-for-workers")),
        ("rp", "ip", (1, 1), ((1, 1), "p1 p3", "", "")),  # neither waits for what the other drops
        ("rrpp", "rp", (1, 2), ((2, 2), "p3 p2", "", "waiting-for-workers")),
        ("rpp", "rpp", (2, 2), ((2, 2), "p2 p5", "", "")),
        # A drain under way.
        ("dr", "r", (1, 1), ((2, 1), "", "", "draining")),
        ("lr", "r", (1, 1), ((1, 1), "l0", "", "")),
        ("di", "", (1, 0), ((2, 0), "", "", "draining")),  # the idle one is not taken as well
        ("d", "i", (0, 0), ((1, 1), "", "", "draining workers-busy")),  # its work needs that one
        ("l", "rp", (0, 2), ((0, 2), "l0", "", "")),  # a drained pod waits for nothing
        # The desired count has gone back up.
        ("dr", "r", (2, 1), ((2, 1), "", "", "draining")),
        ("lr", "r", (2, 1), ((2, 1), "l0", "", "")),
        ("ll", "", (1, 0), ((1, 0), "l1 l0", "", "")),
        ("mr", "", (2, 0), ((2, 0), "", "", "")),
        ("mr", "", (1, 0), ((1, 0), "m0", "m0", "")),
    ],
)
def test_the_choice(gpu, other, desired, expected):
    planned = plan(*fleet(gpu=gpu, other=other), dict(zip(("gpu", "other"), desired, strict=True)))
    assert summary(planned) == expected
    still_draining = {f"d{n}" for n, letter in enumerate(gpu) if letter == "d"}
    assert marks(planned) == still_draining | {d.pod for d in planned.drains if not d.idle}


@pytest.mark.parametrize(
    ("letters", "desired", "asks", "size"),
    [
        ("ri", 2, False, 2),
        ("ri", 3, False, 3),
        ("rp", 1, False, 1),
        ("ri", 1, True, 2),
        ("rip", 1, True, 2),
        ("rm", 2, True, 2),
    ],
)
def test_ray_is_asked_only_if_a_running_worker_may_go(letters, desired, asks, size):
    workers, _ = fleet(gpu=letters)
    assert plan(workers, None, {"gpu": desired}).asks_ray == asks
    unread = plan(workers, Unreachable("No luck."), {"gpu": desired})
    assert (unread.groups[0].target.size, unread.drains, unread.asks_ray) == (size, [], False)
    assert [hold.message.endswith("No luck.") for hold in unread.holds] == [True] * asks
    assert marks(unread) == {worker.name for worker in workers if worker.name[0] == "m"}


@pytest.mark.parametrize(
    ("lack", "removed", "why"),
    [
        ({"moves_replicas": False}, "i1", "only from Ray 2.60 on"),
        ({"moves_replicas": False}, "i1", "Lower Serve's replicas until a worker is idle, or roll"),
        ({"head_serves": False}, "i1", "the last proxy"),
    ],
)
def test_what_this_ray_cannot_do_is_held_and_named(lack, removed, why):
    workers, ray_state = fleet(gpu="ri", other="i")
    planned = plan(workers, replace(ray_state, **lack), {"gpu": 0, "other": 1})
    assert summary(planned)[1:] == (removed, removed, "workers-busy")
    assert why in planned.holds[0].message


def test_a_pod_is_not_taken_for_absent_while_some_node_is_no_known_pods():
    workers, ray_state = fleet(gpu="rx")
    stranger = Node("n", "named-after-its-machine", NodeState.BUSY, LONG_AGO)
    planned = plan(workers, replace(ray_state, nodes=(*ray_state.nodes, stranger)), {"gpu": 1})
    assert summary(planned) == ((2,), "", "", "workers-busy")


def test_a_drained_pod_whose_container_restarted_is_no_longer_empty():
    (left,), ray_state = fleet(gpu="l")
    restarted = replace(left, started=NOW)
    assert summary(plan((restarted,), ray_state, {"gpu": 0})) == ((1,), "", "", "workers-busy")


@pytest.mark.parametrize("status", [{}, {"started": None, "starting": True}])
def test_a_pending_pod_whose_ray_runs_is_asked_about(status):
    (idle, busy), ray_state = fleet(gpu="ia")
    workers = (idle, replace(busy, phase=Phase.PENDING, **status))
    assert plan(workers, None, {"gpu": 1}).asks_ray
    assert summary(plan(workers, ray_state, {"gpu": 1}))[:2] == ((1,), "i0")


@pytest.mark.parametrize(("created", "size", "removed"), [(NOW, 3, ""), (LONG_AGO, 2, "p2")])
def test_before_the_growth_a_starting_pod_goes_only_if_it_is_stuck(created, size, removed):
    (*running, pending, idle, new), ray_state = fleet(gpu="irp", other="ip")
    workers = (*running, replace(pending, starting=True, created=created), idle, new)
    planned = plan(workers, ray_state, {"gpu": 0, "other": 2})
    assert summary(planned) == ((size, 2), removed, "", "waiting-for-workers")
    assert plan(workers, None, {"gpu": 0, "other": 2}).asks_ray


@pytest.mark.parametrize(("age", "removed"), [(0, "j1"), (30, "")])
def test_the_time_to_join_is_counted_up_to_when_ray_was_asked(age, removed):
    (busy, joining), ray_state = fleet(gpu="aj")
    workers = (busy, replace(joining, started=NOW - timedelta(seconds=125)))
    ray_state = replace(ray_state, asked=NOW - timedelta(seconds=age))
    assert summary(plan(workers, ray_state, {"gpu": 1}))[1] == removed


def in_sync_but_marked(letters, **more):
    workers, ray_state = fleet(gpu=letters)
    group = Group("gpu", Counts(2, 0, 99), to_delete=(DRAIN_MARK + workers[0].name,))
    view = snapshot({"gpu": (2, 0, 99)}, cluster([group], **more), workers={"c": workers})
    policy = Policy(scale_down=ScaleDown.GRACEFUL)
    return ServiceOutcome(
        view, plan_service(view, policy, NOW, {"c": Allowance()}, {"c": ray_state})
    )


@pytest.mark.parametrize(("age", "kept"), [(30, {"m0"}), (50, set())])
def test_a_mark_stays_while_another_runs_drain_may_still_land(age, kept):
    writer = Writer("raydrift", NOW - timedelta(seconds=age))
    outcome = in_sync_but_marked("mr", last_writer=writer)
    assert marks(outcome.plan.clusters[0]) == kept
    assert lacking(outcome) == ["c: m0 is still marked for a drain."]  # so `run --wait` drops it


def test_a_drained_pod_that_is_wanted_again_shows_in_diff_and_keeps_wait_waiting():
    outcome = in_sync_but_marked("lr")
    assert "removes l0" in "".join(diff_table(Report((outcome,)), NOW))
    assert lacking(outcome) == ["c: no run has replaced the drained l0 yet."]


def test_without_pods_an_autoscaled_maximum_is_not_lowered():
    view = snapshot({"gpu": (None, 0, 1)}, cluster({"gpu": (1, 1, 4)}, autoscaling=True))
    policy, ray_answers = Policy(scale_down=ScaleDown.GRACEFUL), {"c": Unreachable("")}
    (planned,) = plan_service(view, policy, NOW, {"c": Allowance()}, ray_answers).clusters
    assert (planned.groups[0].target, reasons(planned)) == (Counts(1, 0, 4), ["ray-unreachable"])


@pytest.mark.parametrize(
    ("other", "desired", "change", "drained"),
    [
        ("ii", 0, {}, "r0 a1"),
        ("ii", 1, {}, "r0"),
        ("i", 0, {}, ""),
        ("ii", 0, {"needs": (Need({"GPU": 2}),)}, ""),
        ("i", 0, {"needs": (Need({"GPU": 0.5}),) * 2}, "r0 a1"),
        ("i", 0, {"needs": (Need({"GPU": 0.5}),) * 2, "apart": True}, ""),
        ("ii", 0, {"needs": (Need(GPU), Need(GPU, ((IN_ZONE_A,),)))}, ""),
        ("ii", 0, {"needs": (Need(GPU), Need(GPU, ((IN_ZONE_A,), ())))}, "r0 a1"),
        ("ii", 0, {"serve_state": "STARTING"}, ""),
    ],
)
def test_a_model_on_two_workers_moves_whole_and_with_its_first(other, desired, change, drained):
    workers, ray_state = fleet(gpu="ra", other=other)
    model = Work("it", OnDrain.MOVES, frozenset(["r0", "a1"]), frozenset(["r0"]), (Need(GPU),) * 2)
    nodes = tuple(
        replace(n, labels={"zone": "a"}) if n.id in model.nodes else n for n in ray_state.nodes
    )
    ray_state = replace(ray_state, nodes=nodes, work=(replace(model, **change),))
    planned = plan(workers, ray_state, {"gpu": desired, "other": len(other)})
    assert summary(planned)[1:3] == ("", drained)


@pytest.mark.parametrize(
    ("letters", "desired", "expected"),
    [
        ("raii", 1, ((1,), "i2 i3", "i2 i3", "")),
        ("riia", 1, ((2,), "", "r0 i1", "draining")),
        ("aiia", 1, ((2,), "", "", "workers-busy")),
        ("raip", 1, ((1,), "i2 p3", "i2", "")),
        ("rali", 1, ((1,), "l2 i3", "i3", "")),
        ("rala", 1, ((2,), "", "", "workers-busy")),  # work landed on one host in time
    ],
)
def test_a_replica_of_two_hosts_goes_whole(letters, desired, expected):
    got = summary(plan(*fleet(hosts=2, gpu=letters), {"gpu": desired}, hosts=2))
    assert got == expected


def test_hosts_that_no_label_groups_are_held():
    workers, ray_state = fleet(hosts=2, gpu="iiii")
    planned = plan(tuple(replace(w, replica=None) for w in workers), ray_state, {"gpu": 1}, hosts=2)
    assert summary(planned) == ((2,), "", "", "workers-busy")


@pytest.mark.parametrize(
    ("gpu", "limits", "expected", "needs_permit"),
    [
        ("iii", {"max_scale_down": 1}, ((2, 3), "i2", "i2", "scale-down-limit"), True),
        ("rrr", {"max_scale_down": 1}, ((3, 3), "", "r2", "scale-down-limit draining"), True),
        ("drr", {"max_scale_down": 1}, ((3, 3), "", "", "scale-down-limit draining"), False),
        ("lrr", {"max_scale_down": 0}, ((2, 3), "l0", "", "scale-down-limit"), False),
        ("lrr", {"permitted": False}, ((2, 3), "l0", "", "scale-down-limit"), False),
        ("aaa", {}, ((3, 3), "", "", "workers-busy"), False),
    ],
)
def test_the_limits_count_a_worker_when_its_drain_begins(gpu, limits, expected, needs_permit):
    planned = plan(*fleet(gpu=gpu, other="iii"), {"gpu": 0, "other": 3}, **limits)
    assert (summary(planned), planned.needs_permit) == (expected, needs_permit)


@pytest.mark.parametrize(
    ("hosts", "letters", "answers", "maximum", "drained", "held"),
    [
        (1, "riii", True, 1, "i3 i2 i1", []),
        (1, "rxxx", True, 1, "", []),  # as it is once those have left
        (1, "raip", True, 2, "i2", ["workers-busy"]),
        (1, "raar", True, 4, "", ["workers-busy"]),  # and no longer 99
        (1, "raip", False, 3, "", ["ray-unreachable"]),
        # The autoscaler might pick the idle host of the busy replica, so the other must go first.
        (2, "riii", True, 2, "i2 i3", ["draining"]),
        (2, "rixx", True, 2, "", ["draining"]),
        (2, "ripp", True, 1, "", []),
        (2, "riir", True, 2, "", ["workers-busy"]),
    ],
)
def test_an_autoscaled_maximum_falls_only_by_workers_that_can_get_no_work(
    hosts, letters, answers, maximum, drained, held
):
    workers, ray_state = fleet(hosts, gpu=letters)
    answer = ray_state if answers else Unreachable("")
    planned = plan(workers, answer, {"gpu": 1}, hosts, autoscaling=True)
    (group,) = planned.groups
    assert (group.target.maximum, summary(planned)[2], reasons(planned)) == (maximum, drained, held)
    assert (group.to_delete, group.target.replicas) == (None, 4 // hosts)
    assert marks(marks_first(planned)) == set()  # the list of names is the autoscaler's


@pytest.mark.parametrize(
    "more",
    [
        {"settings": {"paused_until": NOW + timedelta(hours=1)}},
        {"scale_down": ScaleDown.IDLE_FIRST},
    ],
)
@pytest.mark.parametrize("desired", [1, 2])
def test_a_drain_that_no_run_will_finish_is_not_forgotten_or_cut_short(more, desired):
    planned = plan(*fleet(gpu="di"), {"gpu": desired}, **more)
    assert (summary(planned)[:3], planned.writes) == (((2,), "", ""), False)
    assert reasons(planned)[-1] == "draining"


def test_a_drain_says_what_it_waits_for_in_vain():
    workers, ray_state = fleet(gpu="d")
    actor = Work('actor "late"', OnDrain.STAYS, frozenset(["d0"]))
    (hold,) = plan(workers, replace(ray_state, work=(actor,)), {"gpu": 0}).holds
    assert 'd0 holds actor "late"' in hold.message


def test_a_drained_pod_is_replaced_while_another_hold_keeps_the_count():
    planned = plan(*fleet(gpu="lr", other=""), {"gpu": 1, "other": 5}, max_workers=4)
    assert summary(planned)[:2] == ((2, 0), "l0")


def test_pods_that_were_never_made_are_given_up_although_every_worker_stays():
    assert summary(plan(*fleet(gpu="rrr"), {"gpu": 2}, vacant=5)) == ((3,), "", "", "workers-busy")


def test_a_new_drain_needs_a_permit_beside_an_old_one_that_is_stuck():
    planned = plan(*fleet(hosts=2, gpu="laiirr"), {"gpu": 1}, hosts=2)
    assert (summary(planned)[2], planned.needs_permit) == ("i2 i3", True)


def test_after_three_refusals_nothing_more_is_drained():
    workers, ray_state = fleet(gpu="ii")
    assert summary(plan(workers, ray_state.with_every_worker_busy(), {"gpu": 1})) == (
        (2,),
        "",
        "",
        "workers-busy",
    )


def test_under_wait_a_drain_counts_against_its_minute():
    planned = plan(*fleet(gpu="riii"), {"gpu": 1}, max_scale_down=1)
    patch = Patch(marks_first(planned), Result.APPLIED, 0, planned.cluster)
    view = snapshot({}, planned.cluster)
    outcome = ServiceOutcome(view, ServicePlan(view.service), (patch,))
    assert permits_used(outcome) == {"c": {"gpu": 1}}


def test_the_patch_before_a_drain_only_marks():
    first = marks_first(plan(*fleet(gpu="ridp", other="ii"), {"gpu": 0, "other": 2}))
    assert [group.target.size for group in first.groups] == [4, 2]
    assert first.groups[0].to_delete == tuple(DRAIN_MARK + pod for pod in ("d2", "i1", "r0"))


@given(st.integers(1, 3), st.data())
def test_no_busy_worker_and_no_part_of_a_replica_is_ever_named(hosts, data):
    def letters():
        length = hosts * data.draw(st.integers(0, 4))
        return data.draw(st.text(list(KINDS), min_size=length, max_size=length))

    workers, ray_state = fleet(hosts, gpu=letters(), other=letters())
    desired = {name: data.draw(st.integers(0, 5)) for name in ("gpu", "other")}
    answer = data.draw(st.sampled_from([ray_state, ray_state, None, Unreachable("")]))
    limit = data.draw(st.none() | st.integers(0, 2))
    planned = plan(workers, answer, desired, hosts, max_scale_down=limit)
    drains = {drain.pod: drain for drain in planned.drains}
    for group in planned.groups:
        named = [worker for worker in group.workers if worker.name in group.remove]
        for pod in group.remove:
            is_empty = pod[0] in ("plx" if answer is ray_state else "p")
            assert is_empty or (pod[0] in "im" and drains[pod].idle)
        if hosts > 1:
            assert len(named) == hosts * len({worker.replica for worker in named})
        # So KubeRay has no choice of its own to make.
        assert len(group.workers) - len(named) <= group.target.size * hosts
        assert group.target.size >= desired[group.name]
    assert not any(pod[0] == "a" for pod in drains)
    to_place = sum(pod[0] in "rt" for pod in drains)
    assert to_place <= sum(w.name[0] in "im" and w.name not in drains for w in workers)
    if drains:
        assert marks(marks_first(planned)) >= set(drains)
    if answer is ray_state:
        assert {w.name for w in workers if w.name[0] == "d"} <= marks(planned)


def planned_as_outcome(live, desired, workers, ray_state, **service):
    view = snapshot(desired, live, workers={"c": workers}, **service)
    return ServiceOutcome(
        view, plan_service(view, Policy(), NOW, {"c": Allowance()}, {"c": ray_state})
    )


def test_a_growth_that_fills_the_quota_is_undone_although_another_group_lacks_a_pod():
    counts = {"gpu": (10, 0, 10), "cpu": (2, 0, 2)}
    live = cluster(counts, failure="exceeded quota", status_time=NOW, available_workers=5)
    outcome = planned_as_outcome(live, counts | {"gpu": (2, 0, 10)}, *fleet(gpu="rrii", cpu="a"))
    assert summary(outcome.plan.clusters[0]) == ((2, 2), "i3 i2", "i3 i2", "")


def test_a_pod_that_only_the_autoscaler_wants_keeps_no_maximum_from_falling():
    planned = plan(*fleet(gpu="rp", cpu="aii"), {"gpu": 99, "cpu": 1}, autoscaling=True)
    assert (planned.groups[1].target.maximum, reasons(planned)) == (1, [])


def test_a_proposed_roll_that_drops_a_trait_holds_the_shrink():
    pinned = Group("gpu", Counts(2, 0, 2), traits=frozenset(["pod.nodeSelector.pool=a"]))
    service = {"layout": layout({"gpu": (1, 0, 2)}), "proposal": Proposal(Rollout.ROLL)}
    outcome = planned_as_outcome(cluster([pinned]), {"gpu": (1, 0, 2)}, *fleet(gpu="ri"), **service)
    assert reasons(outcome.plan.clusters[0]) == ["reshaped"]


def test_scale_says_that_workers_which_another_run_has_drained_are_lost():
    planned = plan(*fleet(gpu="rll"), {"gpu": 3})
    view = snapshot({}, planned.cluster)
    patch = Patch(planned, Result.APPLIED, 0, planned.cluster)
    (warning,) = lost_meanwhile(view, ServiceOutcome(view, ServicePlan(view.service), (patch,)))
    assert warning.startswith('2 workers of group "gpu" were lost')
