"""What KubeRay would do about a manifest that is not applied yet."""

from dataclasses import dataclass
from enum import StrEnum


class Rollout(StrEnum):
    """What KubeRay does about a new manifest of a RayService."""

    CREATE = "create"
    ROLL = "roll"
    APPEND = "append"  # it rewrites the cluster, to add groups
    BLOCKED = "blocked"  # it would roll, but rolls are off


@dataclass(frozen=True, slots=True)
class Proposal:
    rollout: Rollout
    fields: tuple[str, ...] = ()  # those whose change causes it
    doubt: str = ""  # why a roll is not certain
