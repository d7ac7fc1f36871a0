"""Chooses the replicas that a `graceful` shrink takes, by what Ray says they hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from reconciler.model.plan import GroupPlan
from reconciler.plan.workers.ray_view import Activity, RayView
from reconciler.plan.workers.removal import Replica, called, least_useful_first, replicas_of
from reconciler.plan.workers.room import Room

_MOST_REASONS = 2  # for one worker


@dataclass(slots=True)
class Choice:
    """For one group."""

    surplus: int  # how many more replicas should go
    gone: list[Replica] = field(default_factory=list)  # they have no Ray node
    idle: list[Replica] = field(default_factory=list)
    busy: list[Replica] = field(default_factory=list)  # to be drained, or draining
    obstacles: dict[str, str] = field(default_factory=dict)  # by replica: why it cannot go

    @property
    def chosen(self) -> list[Replica]:
        return [*self.gone, *self.idle, *self.busy]


def drained(group: GroupPlan, view: RayView) -> list[Replica]:
    """The replicas whose drain has begun or ended. They are lost, whatever is desired now."""
    marked = group.marked
    return [
        replica
        for replica in replicas_of(group) or ()
        if any(
            view.activity(worker) is Activity.DRAINING
            or (view.activity(worker) is Activity.GONE and worker.name in marked)
            for worker in replica
        )
    ]


def choose(groups: Sequence[GroupPlan], view: RayView) -> Mapping[str, Choice]:
    """First those that are lost anyway, then the idle, then those whose work has room elsewhere."""
    choices: dict[str, Choice] = {}
    candidates: list[tuple[Choice, Replica, bool]] = []  # the flag says that it is lost anyway
    for group in groups:
        replicas, lost = least_useful_first(replicas_of(group) or ()), drained(group, view)
        surplus = len(replicas) - group.target.size if group.lowers else 0
        choices[group.name] = choice = Choice(max(0, surplus - len(lost)))
        for replica in sorted(replicas, key=lambda each: each not in lost):
            if not view.all_in(replica, Activity.GONE):
                candidates.append((choice, replica, replica in lost))
            elif replica in lost or choice.surplus:
                choice.gone.append(replica)
                choice.surplus -= replica not in lost
    if view.ray_state:
        leaving = {name for group in groups for name in group.live.to_delete or ()}
        staying = {each.name for each in view.workers if not each.ending} - leaving
        _choose_in_ray(candidates, view, Room.of(view.ray_state, staying))
    return choices


def _choose_in_ray(
    candidates: list[tuple[Choice, Replica, bool]], view: RayView, room: Room
) -> None:
    load = Counter(node for work in room.ray_state.work for node in work.nodes)

    def cost(candidate: tuple[Choice, Replica, bool]) -> tuple[bool, bool, int]:
        _, replica, lost = candidate
        busy = not view.all_in(replica, Activity.GONE, Activity.IDLE)
        return not lost, busy, sum(load[node] for node in view.node_ids(replica))

    waiting = sorted(candidates, key=cost)
    # Repeat until no more is chosen: once a model's first worker is chosen, its others can be too.
    while waiting:
        passed_over = []
        for choice, replica, lost in waiting:
            choice.obstacles.pop(called(replica), None)
            if not (lost or choice.surplus):
                continue
            smaller, obstacles = _try_without(replica, view, room)
            if obstacles:
                choice.obstacles[called(replica)] = " and ".join(obstacles[:_MOST_REASONS])
                passed_over.append((choice, replica, lost))
                continue
            room = smaller
            is_idle = view.all_in(replica, Activity.GONE, Activity.IDLE)
            (choice.idle if is_idle else choice.busy).append(replica)
            choice.surplus -= not lost
        waiting = passed_over if len(passed_over) < len(waiting) else []


def _try_without(replica: Replica, view: RayView, room: Room) -> tuple[Room, list[str]]:
    activities = set(map(view.activity, replica))
    if Activity.JOINING in activities:
        return room, ["is still joining Ray"]
    if Activity.UNKNOWN in activities:
        return room, ["cannot be matched to a Ray node"]
    if not (nodes := view.node_ids(replica) - room.leaving):
        return room, []
    smaller, obstacles = room.without(nodes)
    if not room.ray_state.head_serves and any(worker.ready for worker in replica):
        others = (each for each in view.workers if each.ready)
        if not any(node in smaller.nodes for node in view.node_ids(others)):
            obstacles.append("has the last proxy behind Serve's Service, which leaves out the head")
    return smaller, list(dict.fromkeys(obstacles))
