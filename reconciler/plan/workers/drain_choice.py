"""Chooses the replicas that a shrink or a replacement takes, by what Ray says they hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from enum import IntEnum, auto

from reconciler.model.plan import ClusterPlan, GroupPlan
from reconciler.plan.workers.ray_view import Activity, RayView
from reconciler.plan.workers.removal import Replica, called, least_useful_first, replicas_of
from reconciler.plan.workers.room import NO_ROOM, STOPS_AT_ONCE, Room

STILL_JOINING = "is still joining Ray"
_MOST_REASONS = 2  # for one worker
_TIME_FOR_A_DRAIN_TO_ARRIVE = timedelta(seconds=45)  # a probe ends itself after 30 seconds at most


class _Claim(IntEnum):
    """Why a replica may go, the strongest reason first."""

    LOST = auto()  # its drain has begun
    REPLACED = auto()
    SURPLUS = auto()


@dataclass(slots=True)
class Choice:
    """For one group."""

    surplus: int  # how many more replicas should go
    gone: list[Replica] = field(default_factory=list)  # they have no Ray node
    idle: list[Replica] = field(default_factory=list)
    busy: list[Replica] = field(default_factory=list)  # to be drained, or draining
    obstacles: dict[str, str] = field(default_factory=dict)  # by replica: why it cannot go
    unmovable: dict[Replica, list[str]] = field(default_factory=dict)  # those to be replaced
    stranded: set[str] = field(default_factory=set)  # draining nodes whose work has no room now

    @property
    def chosen(self) -> list[Replica]:
        return [*self.gone, *self.idle, *self.busy]

    @property
    def lacking_room(self) -> list[Replica]:
        """Those that are to be replaced, and could be if there were more workers."""
        return [each for each, why in self.unmovable.items() if all(NO_ROOM in one for one in why)]

    @property
    def only_waits(self) -> bool:
        """Whatever keeps those that are to be replaced ends by itself."""
        reasons = (each for why in self.unmovable.values() for each in why)
        return all(each == STILL_JOINING or each.endswith(STOPS_AT_ONCE) for each in reasons)

    def take(self, replica: Replica, kind: list[Replica], claim: _Claim) -> None:
        kind.append(replica)
        self.surplus = max(0, self.surplus - (claim is not _Claim.LOST))

    def wants(self, claim: _Claim) -> bool:
        return claim is not _Claim.SURPLUS or self.surplus > 0


_Candidate = tuple[Choice, Replica, _Claim]


def to_replace(group: GroupPlan) -> list[Replica]:
    """A replica goes whole, whichever of its hosts was named."""
    pods = group.replacing.record.pods if group.replacing else frozenset()
    return [each for each in replicas_of(group) or () if any(w.name in pods for w in each)]


def workers_needed(replica: Replica, view: RayView) -> int:
    """A model that spans workers starts anew on as many others, before it stops."""
    return max((len(work.nodes) for work in view.work_on(replica)), default=1)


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


def no_drain_is_on_its_way(plan: ClusterPlan, view: RayView) -> bool:
    """Another run may have just marked a pod, and its drain may reach Ray after it was read."""
    writer = plan.cluster.last_writer
    return view.ray_state is not None and not (
        writer and writer.time and view.read - writer.time < _TIME_FOR_A_DRAIN_TO_ARRIVE
    )


def choose(groups: Sequence[GroupPlan], view: RayView) -> Mapping[str, Choice]:
    """Picks the replicas to remove: the drained, the replaced, the idle, then those with room."""
    choices: dict[str, Choice] = {}
    candidates: list[_Candidate] = []
    for group in groups:
        replicas, lost = least_useful_first(replicas_of(group) or ()), drained(group, view)
        surplus = len(replicas) - group.target.size if group.lowers else 0
        choices[group.name] = choice = Choice(max(0, surplus - len(lost)))
        claims = dict.fromkeys(replicas, _Claim.SURPLUS)
        claims |= dict.fromkeys(to_replace(group), _Claim.REPLACED)
        claims |= dict.fromkeys(lost, _Claim.LOST)
        for replica, claim in sorted(claims.items(), key=lambda each: each[1]):
            if not view.all_in(replica, Activity.GONE):
                candidates.append((choice, replica, claim))
            elif choice.wants(claim):
                choice.take(replica, choice.gone, claim)
    if view.ray_state:
        leaving = {name for group in groups for name in group.live.to_delete or ()}
        staying = {each.name for each in view.workers if not each.ending} - leaving
        _choose_in_ray(candidates, view, Room.of(view.ray_state, staying))
    return choices


def _choose_in_ray(candidates: list[_Candidate], view: RayView, room: Room) -> None:
    load = Counter(node for work in room.ray_state.work for node in work.nodes)

    def is_idle(replica: Replica) -> bool:
        return view.all_in(replica, Activity.GONE, Activity.IDLE)

    def cost(candidate: _Candidate) -> tuple[_Claim, bool, int]:
        _, replica, claim = candidate
        work = sum(load[node] for node in view.node_ids(replica))
        return claim, not is_idle(replica), work

    waiting = sorted(candidates, key=cost)
    # Repeat until no more is chosen: once a model's first worker is chosen, its others can be too.
    while waiting:
        passed_over = []
        for choice, replica, claim in waiting:
            choice.obstacles.pop(called(replica), None)
            choice.unmovable.pop(replica, None)
            if not choice.wants(claim):
                continue
            smaller, obstacles = _try_without(replica, view, room)
            if not obstacles:
                room = smaller
                for work in filter(room.has_no_place_for, view.work_on(replica)):
                    choice.stranded |= work.nodes
                choice.take(replica, choice.idle if is_idle(replica) else choice.busy, claim)
                continue
            if claim is _Claim.REPLACED:
                choice.unmovable[replica] = obstacles
            else:
                choice.obstacles[called(replica)] = why_not(obstacles)
            passed_over.append((choice, replica, claim))
        waiting = passed_over if len(passed_over) < len(waiting) else []


def why_not(obstacles: list[str]) -> str:
    return " and ".join(obstacles[:_MOST_REASONS])


def _try_without(replica: Replica, view: RayView, room: Room) -> tuple[Room, list[str]]:
    activities = set(map(view.activity, replica))
    if Activity.JOINING in activities:
        return room, [STILL_JOINING]
    if Activity.UNKNOWN in activities:
        return room, ["cannot be matched to a Ray node"]
    if not (nodes := view.node_ids(replica) - room.leaving):
        return room, []
    smaller, obstacles = room.without(nodes)
    if any(worker.ready for worker in replica) and not view.has_a_proxy_without(smaller.leaving):
        obstacles.append("has the last proxy behind Serve's Service, which leaves out the head")
    return smaller, list(dict.fromkeys(obstacles))
