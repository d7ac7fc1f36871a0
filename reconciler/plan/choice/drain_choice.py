"""Chooses the replicas that a shrink or a replacement takes, by what Ray says they hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto

from reconciler.plan.choice.obstacles import STILL_JOINING, Kind, Obstacle, all_are
from reconciler.plan.choice.requests import cut_requests
from reconciler.plan.choice.room import Room
from reconciler.plan.move import Move
from reconciler.plan.ray_view import Activity, RayView
from reconciler.rules.removal import Replica, least_useful_first


class _Claim(IntEnum):
    """Why a replica may go, the strongest reason first."""

    LOST = auto()  # its drain has begun
    REPLACED = auto()
    SURPLUS = auto()


@dataclass(slots=True)
class Choice:
    """The replicas of one group that can go, and what keeps each of the others."""

    surplus: int  # how many more replicas should go
    gone: list[Replica] = field(default_factory=list)  # they have no Ray node
    idle: list[Replica] = field(default_factory=list)
    busy: list[Replica] = field(default_factory=list)  # to be drained, or draining
    obstacles: dict[Replica, list[Obstacle]] = field(default_factory=dict)  # of surplus ones
    unmovable: dict[Replica, list[Obstacle]] = field(default_factory=dict)  # of replaced ones
    stranded: set[str] = field(default_factory=set)  # draining nodes whose work has no room now

    @property
    def chosen(self) -> list[Replica]:
        return [*self.gone, *self.idle, *self.busy]

    @property
    def lacking_room(self) -> list[Replica]:
        """The replicas to replace whose only obstacle is that no other worker has room."""
        return [each for each, why in self.unmovable.items() if all_are(Kind.NO_ROOM, why)]

    @property
    def only_waits(self) -> bool:
        """Whether the rest of the surplus can go once some passing obstacles have ended."""
        return sum(all_are(Kind.FOR_NOW, why) for why in self.obstacles.values()) >= self.surplus

    def take(self, replica: Replica, kind: list[Replica], claim: _Claim) -> None:
        kind.append(replica)
        self.surplus = max(0, self.surplus - (claim is not _Claim.LOST))

    def wants(self, claim: _Claim) -> bool:
        return claim is not _Claim.SURPLUS or self.surplus > 0


_Candidate = tuple[Choice, Replica, _Claim]


def workers_needed(replica: Replica, view: RayView) -> int:
    """Counts the other workers that the replica's work needs in order to move."""
    # A model that spans workers starts anew on as many others, before it stops.
    return max((len(work.nodes) for work in view.work_on(replica)), default=1)


def choose(moves: Sequence[Move], view: RayView) -> Mapping[str, Choice]:
    """Picks the replicas to remove, in this order: drained, replaced, idle, busy but movable."""
    choices: dict[str, Choice] = {}
    candidates: list[_Candidate] = []
    for move in moves:
        replicas, lost = least_useful_first(move.group.replicas or ()), move.facts.drained
        choices[move.name] = choice = Choice(max(0, move.surplus - len(lost)))
        claims = dict.fromkeys(replicas, _Claim.SURPLUS)
        claims |= dict.fromkeys(move.facts.to_replace, _Claim.REPLACED)
        claims |= dict.fromkeys(lost, _Claim.LOST)
        for replica, claim in sorted(claims.items(), key=lambda each: each[1]):
            if not view.all_in(replica, Activity.GONE):
                candidates.append((choice, replica, claim))
            elif choice.wants(claim):
                choice.take(replica, choice.gone, claim)
    if view.ray_state:
        leaving = {name for move in moves for name in move.group.live.to_delete or ()}
        staying = {each.name for each in view.workers if not each.ending} - leaving
        _choose_in_ray(candidates, view, Room.of(view.ray_state, staying))
    return choices


def _choose_in_ray(candidates: list[_Candidate], view: RayView, room: Room) -> None:
    load = Counter(node for work in room.ray_state.work for node in work.nodes)

    def cost(candidate: _Candidate) -> tuple[_Claim, bool, int]:
        _, replica, claim = candidate
        work = sum(load[node] for node in view.node_ids(replica))
        return claim, not view.holds_no_work(replica), work

    waiting = sorted(candidates, key=cost)
    # Repeat until no more is chosen: once a model's first worker is chosen, its others can be too.
    while waiting:
        passed_over = []
        for choice, replica, claim in waiting:
            choice.obstacles.pop(replica, None)
            choice.unmovable.pop(replica, None)
            if not choice.wants(claim):
                continue
            smaller, obstacles = _try_without(replica, view, room)
            if not obstacles:
                room = smaller
                for work in filter(room.has_no_place_for, view.work_on(replica)):
                    choice.stranded |= work.nodes
                kind = choice.idle if view.holds_no_work(replica) else choice.busy
                choice.take(replica, kind, claim)
                continue
            kept = choice.unmovable if claim is _Claim.REPLACED else choice.obstacles
            kept[replica] = obstacles
            passed_over.append((choice, replica, claim))
        waiting = passed_over if len(passed_over) < len(waiting) else []


def _try_without(replica: Replica, view: RayView, room: Room) -> tuple[Room, list[Obstacle]]:
    if view.any_in(replica, Activity.JOINING):
        return room, [STILL_JOINING]
    if view.any_in(replica, Activity.UNKNOWN):
        return room, [Obstacle(Kind.OTHER, "cannot be matched to a Ray node")]
    if not (nodes := view.node_ids(replica) - room.leaving):
        return room, []
    smaller, obstacles = room.without(nodes)
    if any(worker.ready for worker in replica) and not view.has_a_proxy_without(smaller.leaving):
        text = "has the last proxy behind Serve's Service, which leaves out the head"
        obstacles.append(Obstacle(Kind.OTHER, text))
    obstacles += cut_requests(w for w in view.work_on(replica) if w.serve_state == "RUNNING")
    return smaller, list(dict.fromkeys(obstacles))
