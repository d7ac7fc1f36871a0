"""Checks whether the work on some Ray nodes fits on the others, where it must start first."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace

from reconciler.model.ray import Amounts, Need, Node, NodeState, OnDrain, RayState, Selector, Work
from reconciler.plan.choice.obstacles import Kind, Obstacle

# Serve's max_replicas_per_node. Every node has one of each, and lists it only once it is used.
_IMPLICIT = "node:__internal_implicit_resource_"
# A drain makes Serve stop these at once, with no other started first.
_STOPPED_AT_ONCE = {"STARTING": "still loading", "UPDATING": "being updated"}
_SAFE_TO_DRAIN = ("RUNNING", "PENDING_MIGRATION", "STOPPING")
_SLACK = 1e-4  # Ray's own precision
_MAKE_ROOM = "Lower Serve's replicas, or add room for them."
_WITH_AN_OLD_RAY = (
    "Lower Serve's replicas until a worker is idle, or roll the cluster with the new counts, or "
    "upgrade Ray. To take a worker and lose its requests, ask for `idle-first`."
)

_Places = tuple[tuple[str, Amounts], ...]


@dataclass(frozen=True, slots=True)
class Room:
    ray_state: RayState
    nodes: Mapping[str, Node]  # those that stay, with what is left free on each
    leaving: frozenset[str]
    places: Mapping[Work, _Places]  # where the work of the leaving nodes could go

    @classmethod
    def of(cls, ray_state: RayState, staying: Set[str]) -> "Room":
        """Gives the room left once work that is already moving is placed. `staying` names pods."""
        usable = {
            node.id: node
            for node in ray_state.nodes
            if node.state in {NodeState.IDLE, NodeState.BUSY} and (node.head or node.pod in staying)
        }
        leaving = (
            n.id for n in ray_state.nodes if n.id not in usable and n.state != NodeState.LEFT
        )
        return cls(ray_state, usable, frozenset(), {}).without(leaving)[0]

    def without(self, node_ids: Iterable[str]) -> tuple["Room", list[Obstacle]]:
        """Gives the room once these nodes are drained too, and the obstacles to draining them."""
        going = frozenset(node_ids)
        nodes, places, leaving = dict(self.nodes), dict(self.places), self.leaving | going
        displaced = [work for work, at in places.items() if any(node in going for node, _ in at)]
        for work in displaced:
            for node_id, need in places.pop(work):
                nodes[node_id] = _with(nodes[node_id], need, +1)
        for node_id in going:
            nodes.pop(node_id, None)
        obstacles = []
        for work in (each for each in self.ray_state.work if each.nodes & going):
            if why := self._why_it_stays(work, leaving):
                obstacles.append(why._replace(text=f"holds {work.what}, {why.text}"))
            elif work not in places and work not in displaced:
                displaced.append(work)
        for work in sorted(displaced, key=lambda each: _hardest(each, nodes), reverse=True):
            if (found := self._place(work, nodes)) is None:
                verb = "holds" if work.nodes & going else "is needed for"
                text = f"{verb} {work.what}, for which no other worker has room"
                obstacles.append(Obstacle(Kind.NO_ROOM, text, _MAKE_ROOM))
            else:
                places[work] = found
        return Room(self.ray_state, nodes, leaving, places), obstacles

    def has_no_place_for(self, work: Work) -> bool:
        """Whether this work, whose node is leaving, has nowhere to go."""
        # A successor that is loading has taken its place already.
        loading = (each for each in self.ray_state.work if each.serve_state == "STARTING")
        has_successor = any(each.deployment == work.deployment and each.nodes for each in loading)
        waits = work.on_drain is OnDrain.MOVES and work.serve_state != "STOPPING"
        return waits and work not in self.places and not has_successor

    def _why_it_stays(self, work: Work, leaving: Set[str]) -> Obstacle | None:
        if work.on_drain is OnDrain.STAYS:
            return Obstacle(Kind.OTHER, "which a drain does not move")
        if work.on_drain is OnDrain.MOVES and not self.ray_state.moves_replicas:
            text = f"which Serve moves only from Ray 2.60 on (this is {self.ray_state.version})"
            return Obstacle(Kind.OTHER, text, _WITH_AN_OLD_RAY)
        if state := _STOPPED_AT_ONCE.get(work.serve_state or ""):
            return Obstacle(Kind.FOR_NOW, f"which is {state}, so a drain would stop it at once")
        if work.serve_state not in _SAFE_TO_DRAIN:
            return Obstacle(Kind.OTHER, "which Serve does not report as running")
        if work.on_drain is OnDrain.MOVES and not work.anchors & leaving:
            return Obstacle(Kind.OTHER, "which spans workers and moves only with its first")
        return None

    def _place(self, work: Work, nodes: dict[str, Node]) -> _Places | None:
        """Places the work, and subtracts its needs from `nodes`. None if it does not fit."""
        taken: dict[str, Node] = {}
        found = []
        for need in sorted(work.needs, key=lambda each: _difficulty(each, nodes), reverse=True):
            fitting = (
                node
                for selector in need.selectors
                for node_id, untouched in nodes.items()
                if not (work.apart and node_id in taken)
                if _fits(need.amounts, node := taken.get(node_id, untouched))
                if _matches(selector, node)
            )
            if (chosen := next(fitting, None)) is None:
                return None
            taken[chosen.id] = _with(chosen, need.amounts, -1)
            found.append((chosen.id, need.amounts))
        nodes.update(taken)
        return tuple(found)


def _free(node: Node, resource: str) -> float:
    return node.free.get(resource, 1 if resource.startswith(_IMPLICIT) else 0)


def _fits(need: Amounts, node: Node) -> bool:
    return all(amount <= _free(node, name) + _SLACK for name, amount in need.items())


def _with(node: Node, need: Amounts, sign: int) -> Node:
    changed = {name: _free(node, name) + sign * amount for name, amount in need.items()}
    return replace(node, free={**node.free, **changed})


def _matches(selector: Selector, node: Node) -> bool:
    return all(rule.admits(node.labels) for rule in selector)


def _difficulty(need: Need, nodes: Mapping[str, Node]) -> tuple[int, float, float]:
    """Ranks a need. One that few nodes suit is placed first, so that no other takes its node."""
    unsuited = 0
    if all(need.selectors):
        unsuited = sum(not any(_matches(s, n) for s in need.selectors) for n in nodes.values())
    return unsuited, need.amounts.get("GPU", 0), need.amounts.get("CPU", 0)


def _hardest(work: Work, nodes: Mapping[str, Node]) -> tuple[int, float, float]:
    return max((_difficulty(need, nodes) for need in work.needs), default=(0, 0, 0))
