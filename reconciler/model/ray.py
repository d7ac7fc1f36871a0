"""Ray's own account of a cluster: its nodes, and the work that they hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto

Amounts = Mapping[str, float]  # by the name of a Ray resource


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


class Fate(Enum):
    """What becomes of work whose node is drained."""

    MOVES = auto()  # Serve starts it elsewhere, and only then stops it
    ENDS = auto()  # by itself
    STAYS = auto()  # so the drain would never end


@dataclass(frozen=True, slots=True, eq=False)
class Work:
    what: str
    fate: Fate
    nodes: frozenset[str]
    anchors: frozenset[str] = frozenset()  # it moves only if one of these is drained
    needs: tuple[Amounts, ...] = ()  # each on one node
    apart: bool = False  # no two of those on the same node
    selects: frozenset[str] = frozenset()  # node labels that its new place must share


@dataclass(frozen=True, slots=True)
class Account:
    nodes: tuple[Node, ...]
    work: tuple[Work, ...] = ()
    version: str = ""
    drains: bool = True  # this Ray has the drain command
    moves_replicas: bool = True  # its Serve moves replicas off a draining node
    head_serves: bool = True  # the head is behind Serve's Service
    asked: datetime | None = None  # it is no older than this

    def restless(self) -> "Account":
        """As if every worker that still takes work held some that stays."""
        taking = (n for n in self.nodes if n.state in {NodeState.IDLE, NodeState.BUSY})
        more = (Work("work that comes and goes", Fate.STAYS, frozenset([n.id])) for n in taking)
        return replace(self, work=(*more, *self.work))


@dataclass(frozen=True, slots=True)
class Unreachable:
    cause: str


Accounts = Mapping[str, Account | Unreachable]  # by cluster UID; only of those that were asked


@dataclass(frozen=True, slots=True)
class Drain:
    pod: str
    node: str
    idle: bool  # then Ray refuses it if work has landed since
