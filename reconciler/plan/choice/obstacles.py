"""The reasons why a replica cannot be drained, and how messages name replicas."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from reconciler.rules.removal import Replica

_MOST_REASONS = 2  # for one replica


class Kind(Enum):
    NO_ROOM = auto()  # a spare would help
    LONG_REQUESTS = auto()
    FOR_NOW = auto()  # it ends by itself
    OTHER = auto()


class Obstacle(NamedTuple):
    kind: Kind  # decisions read only this
    text: str  # goes on from the replica's name, as in "... holds a Serve replica"
    cure: str = ""  # a sentence on what the user can do


STILL_JOINING = Obstacle(Kind.FOR_NOW, "is still joining Ray")


def all_are(kind: Kind, obstacles: Iterable[Obstacle]) -> bool:
    return all(each.kind is kind for each in obstacles)


def describe(obstacles: Sequence[Obstacle]) -> str:
    return " and ".join(each.text for each in obstacles[:_MOST_REASONS])


def cures(obstacles: Iterable[Obstacle]) -> list[str]:
    return list(dict.fromkeys(each.cure for each in obstacles if each.cure))[:3]


def name_of(replica: Replica) -> str:
    return replica[0].name if len(replica) == 1 else f"the replica with {replica[0].name}"


def pods_of(replicas: Iterable[Replica]) -> list[str]:
    return [worker.name for replica in replicas for worker in replica]
