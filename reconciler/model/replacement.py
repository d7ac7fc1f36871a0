"""Workers that are to be replaced, and the spare replicas that take their work meanwhile."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from reconciler.model.counts import Counts, Field

DEFAULT_MAX_SURGE = 1
MOST_SURGE = 1000


@dataclass(frozen=True, slots=True)
class Replacement:
    """The replacement of some of one group's workers, recorded in the same patch as the counts."""

    pods: frozenset[str]
    until: datetime  # then a worker whose drain has not begun is left where it is
    max_surge: int = DEFAULT_MAX_SURGE
    added: Mapping[Field, int] = field(default_factory=dict)  # to each count, for the spares
    written: Mapping[Field, int] = field(default_factory=dict)  # those counts, with the spares

    def added_in(self, counts: Counts) -> dict[Field, int]:
        """Gives what the spares add to each count, except counts that somebody has set since."""
        return {f: n for f, n in self.added.items() if counts[f] == self.written.get(f)}

    def without_spares(self, counts: Counts) -> Counts:
        return counts.merged({f: max(0, counts[f] - n) for f, n in self.added_in(counts).items()})
