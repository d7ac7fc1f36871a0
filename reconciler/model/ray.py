"""What Ray reports about a cluster: its nodes, and the work that they hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

Amounts = Mapping[str, float]  # by the name of a Ray resource

FIRST_TO_MOVE_REPLICAS = (2, 60)  # before this Ray, Serve takes no notice of a drain
DEFAULT_TIMEOUT = 20  # Serve's graceful_shutdown_timeout_s


class NodeState(Enum):
    IDLE = auto()
    BUSY = auto()
    DRAINING = auto()  # it takes no new work, and leaves once it is idle. This cannot be undone.
    LEFT = auto()


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    pod: str
    state: NodeState
    started: datetime
    free: Amounts = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    head: bool = False


class OnDrain(Enum):
    """What becomes of work whose node is drained."""

    MOVES = auto()  # Serve starts it elsewhere, and only then stops it
    ENDS = auto()  # it finishes by itself, as a task does
    STAYS = auto()  # it neither moves nor finishes, so the drain would never end


class LabelRule(NamedTuple):
    key: str
    values: frozenset[str]
    negated: bool = False

    def admits(self, labels: Mapping[str, str]) -> bool:
        return (labels.get(self.key) in self.values) != self.negated


Selector = tuple[LabelRule, ...]  # a node must pass every rule


class Need(NamedTuple):
    """What some work asks of one node."""

    amounts: Amounts
    selectors: tuple[Selector, ...] = ((),)  # its own and its fallbacks, of which one must match


class Requests(NamedTuple):
    """How long the requests of one Serve replica take, and may take. All times are in seconds."""

    timeout: float  # its graceful_shutdown_timeout_s
    is_timeout_set: bool  # by the user
    longest: float = 0  # a request of its deployment took at least this long
    at_most: float = 0  # the longest that this request may have taken, where Serve says
    doubt: str = ""  # why they cannot be shown to end within the timeout


@dataclass(frozen=True, slots=True, eq=False)
class Work:
    what: str
    on_drain: OnDrain
    nodes: frozenset[str]
    anchors: frozenset[str] = frozenset()  # it moves only if one of these nodes is drained
    needs: tuple[Need, ...] = ()
    apart: bool = False  # each of its needs must be met on a different node
    serve_state: str | None = "RUNNING"  # of a Serve replica; None if Serve did not say
    deployment: str = ""  # of a Serve replica, as APPLICATION/DEPLOYMENT
    requests: tuple[Requests, ...] = ()  # of a Serve replica, or of each one of a gang


@dataclass(frozen=True, slots=True)
class RayState:
    """Ray's nodes and their work, as the head reported them at one moment."""

    nodes: tuple[Node, ...]
    work: tuple[Work, ...] = ()
    version: str = ""
    moves_replicas: bool = True  # its Serve moves replicas off a draining node
    head_serves: bool = True  # the head is behind Serve's Service
    asked: datetime | None = None  # when Ray was asked; the state is at least this fresh

    def with_every_worker_busy(self) -> "RayState":
        """Gives this state as if every node that still takes work held work that cannot move."""
        taking = (n for n in self.nodes if n.state in {NodeState.IDLE, NodeState.BUSY})
        more = (Work("work that comes and goes", OnDrain.STAYS, frozenset([n.id])) for n in taking)
        return replace(self, work=(*more, *self.work))


@dataclass(frozen=True, slots=True)
class Unreachable:
    cause: str
    forbidden: bool = False  # the caller lacks the permission to ask


class LeftToTheRun:
    """Stands in for Ray's answer in a preview that may not ask Ray. The real run will ask."""


RayAnswer = RayState | Unreachable | LeftToTheRun
RayAnswers = Mapping[str, RayAnswer]  # by cluster UID; only of those that were asked


@dataclass(frozen=True, slots=True)
class Drain:
    pod: str
    node: str
    idle: bool  # if so, Ray refuses the drain should the node have got work since
    deadline: datetime | None = None  # if its pod is shutting down: when that is killed
