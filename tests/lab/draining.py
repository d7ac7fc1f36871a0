"""Workers, the state that Ray reports for them, and their `graceful` plan."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.layout import Group
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import (
    LabelRule,
    Need,
    Node,
    NodeState,
    OnDrain,
    RayState,
    Work,
)
from reconciler.model.workers import Phase, Worker
from reconciler.plan.service import plan_service
from reconciler.rules.removal import DRAIN_MARK
from tests.lab.snapshots import LONG_AGO, NOW, cluster, reasons, snapshot

GPU = {"GPU": 1}
IN_ZONE_A = LabelRule("zone", frozenset("a"))
HEAD = Node("head", "head", NodeState.BUSY, LONG_AGO, head=True)
IDLE, MARKED, SERVING, ACTOR, TASKS = "idle", "marked", "serving", "actor", "tasks"
DRAINING, DRAINED = "draining", "drained"
PENDING, JOINING, ABSENT = "pending", "joining", "absent"
# Each worker has one GPU. Its kind gives its node's state, and what a drain does to its work.
KINDS = {
    IDLE: (NodeState.IDLE, None),
    MARKED: (NodeState.IDLE, None),  # marked by a run that was killed before its drain
    SERVING: (NodeState.BUSY, OnDrain.MOVES),  # a Serve replica
    ACTOR: (NodeState.BUSY, OnDrain.STAYS),  # an actor, or a bundle
    TASKS: (NodeState.BUSY, OnDrain.ENDS),  # tasks
    DRAINING: (NodeState.DRAINING, OnDrain.MOVES),
    DRAINED: (NodeState.LEFT, None),  # after its drain
    PENDING: (None, None),
    JOINING: (None, None),  # its container has just started
    ABSENT: (None, None),  # it started long ago, and never joined
}


def kind_of(pod):
    return pod.partition("-")[0]


def fleet(hosts=1, **groups):
    """Workers by group, oldest first, named like `idle-2`, and Ray's state with them."""
    workers, nodes, work = [], [HEAD], []
    for group, kinds in groups.items():
        for position, kind in enumerate(kinds):
            name, created = f"{kind}-{len(workers)}", LONG_AGO + timedelta(seconds=position)
            worker = Worker(name, group, created, ready=kind == SERVING, started=created)
            if kind in {PENDING, JOINING}:
                phase, started = (Phase.PENDING, None) if kind == PENDING else (Phase.RUNNING, NOW)
                worker = replace(worker, phase=phase, started=started)
            workers.append(replace(worker, replica=str(position // hosts) if hosts > 1 else None))
            state, on_drain = KINDS[kind]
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
        marks = tuple(
            DRAIN_MARK + pod for pod in own if kind_of(pod) in {DRAINING, DRAINED, MARKED}
        )
        groups.append(
            Group(name, Counts(len(own) // hosts + vacant, 0, 99), hosts, to_delete=marks or None)
        )
    wanted = {name: (None, 0, n) if autoscaling else (n, 0, 99) for name, n in desired.items()}
    live = cluster(groups, autoscaling=autoscaling, available_workers=0)
    view = snapshot(wanted, live, workers={"c": workers}, settings=more.pop("settings", None))
    policy = Policy(**{"scale_down": ScaleDown.GRACEFUL} | more)
    ray_answers = {"c": answer} if answer else {}
    return plan_service(view, policy, NOW, {"c": Allowance(permitted)}, ray_answers).clusters[0]


class Summary(NamedTuple):
    sizes: tuple  # each group's target
    removes: str = ""  # the pods that are named for deletion
    drains: str = ""  # the pods that Ray is asked to drain
    holds: str = ""


def summary(planned):
    return Summary(
        tuple(group.target.size for group in planned.groups),
        " ".join(pod for group in planned.groups for pod in group.remove),
        " ".join(drain.pod for drain in planned.drains),
        " ".join(reasons(planned)),
    )


def marks(planned):
    lists = (g.live.to_delete if g.to_delete is None else g.to_delete for g in planned.groups)
    names = [name for each in lists for name in each or ()]
    return {name.removeprefix(DRAIN_MARK) for name in names if name.startswith(DRAIN_MARK)}
