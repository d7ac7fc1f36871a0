"""What a person set for a while: a pause, or an override of one group's size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from reconciler.model.counts import Field


@dataclass(frozen=True, slots=True)
class Term:
    until: datetime
    by: str = ""  # as the caller reported it
    reason: str = ""
    since: datetime | None = None  # of a pause, or of the first of several in a row


@dataclass(frozen=True, slots=True)
class Override:
    """It outlasts its term, because a run never edits a RayService."""

    group: str
    replicas: int
    term: Term
    # By cluster: the counts that it moved, as they were. Only these can be given back.
    before: Mapping[str, Mapping[Field, int]] = field(default_factory=dict)
    earlier: tuple[int, ...] = ()  # the sizes of the overrides that it replaced


@dataclass(frozen=True, slots=True)
class Expiry:
    """A pause or an override that is in force, and what its end will cost."""

    term: Term
    pods_lost: int
    override: Override | None = None  # None for a pause
