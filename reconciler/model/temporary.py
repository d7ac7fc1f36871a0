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
    """Its entry outlasts its term, because a run never edits a RayService."""

    group: str
    replicas: int
    term: Term
    # Only in format 2: by cluster, the counts that it moved; and the sizes that it replaced.
    before: Mapping[str, Mapping[Field, int]] = field(default_factory=dict)
    earlier: tuple[int, ...] = ()
    recorded: bool = False  # all that it owes is recorded on the clusters


@dataclass(frozen=True, slots=True)
class Owed:
    """What a cluster records of one group's override."""

    until: datetime
    before: Mapping[Field, int]  # the counts to give back
    written: Mapping[Field, int]  # each is owed only while it still has this value


@dataclass(frozen=True, slots=True)
class Expiry:
    """A pause or an override that is in force, and what its end will cost."""

    term: Term
    pods_lost: int
    override: Override | None = None  # None for a pause
