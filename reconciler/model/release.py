"""What a release asks of a service."""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.model.counts import Counts


@dataclass(frozen=True, slots=True)
class Release:
    generation: int  # of the RayService
    counts: Mapping[str, Counts]  # by group; no override is in them
