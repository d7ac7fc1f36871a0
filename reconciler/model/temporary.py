"""What a person set for a while: a pause, or an override of one group's size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from reconciler.model.counts import Field


@dataclass(frozen=True, slots=True)
class Term:
    """When a pause or an override ends, who set it, and why."""

    until: datetime
    by: str = ""  # as the caller reported it
    reason: str = ""
    since: datetime | None = None  # of a pause, or of the first of several in a row


@dataclass(frozen=True, slots=True)
class Override:
    """A size that `scale` gave one group for a while.

    It stays in the RayService's annotation after its end, because a run never edits a RayService.
    """

    group: str
    replicas: int
    term: Term
    # Only in format 2: each cluster's counts before it, and the sizes of overrides it replaced.
    before: Mapping[str, Mapping[Field, int]] = field(default_factory=dict)
    earlier: tuple[int, ...] = ()
    recorded: bool = False  # the counts to restore are recorded on the clusters, and not here


@dataclass(frozen=True, slots=True)
class Owed:
    """A cluster's record of the counts to restore when one group's override ends."""

    until: datetime
    before: Mapping[Field, int]  # the counts to give back
    written: Mapping[Field, int]  # a count is restored only while it still has this value


@dataclass(frozen=True, slots=True)
class Expiry:
    """A pause or an override that is in force, and what its end will cost."""

    term: Term
    pods_lost: int
    override: Override | None = None  # None for a pause
