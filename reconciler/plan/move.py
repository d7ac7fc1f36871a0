"""A change of one group's counts, and the smaller changes that lead the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.observed_group import ObservedGroup
from reconciler.plan.facts import GroupFacts


@dataclass(frozen=True, slots=True)
class Move:
    """A change of one group from its live counts to `to`. Stages 3 to 5 each make their own."""

    facts: GroupFacts
    wanted: Mapping[Field, int]  # where the group is headed; only these counts may change
    to: Counts

    @property
    def group(self) -> ObservedGroup:
        return self.facts.observed

    @property
    def name(self) -> str:
        return self.group.name

    @property
    def live(self) -> Counts:
        return self.group.live.counts

    @property
    def moves(self) -> bool:
        return self.to != self.live

    @property
    def shrinks(self) -> bool:
        """Whether it loses workers that exist."""
        return self.group.replicas_gained(self.to) < 0

    @property
    def lowers(self) -> bool:
        """Whether it allows fewer workers than before, however many exist."""
        return self.group.is_lowered_by(self.to)

    @property
    def surplus(self) -> int:
        """The replicas that exist beyond `to`, if it is a lower count."""
        return max(0, self.group.occupied - self.to.size) if self.lowers else 0

    def ending_at(self, counts: Counts) -> "Move":
        return Move(self.facts, self.wanted, counts)

    def losing_at_most(self, replicas: int) -> Counts:
        """Gives valid counts, between the live ones and `to`, that lose at most `replicas`."""
        if self.group.replicas_gained(self.to) >= -replicas:
            return self.to
        if replicas == 0:
            higher = Counts(*(max(self.live[field], self.to[field]) for field in FIELDS))
            is_valid = higher.minimum <= higher.replicas <= higher.maximum
            if higher == self.live or (is_valid and self.group.replicas_gained(higher) == 0):
                return higher
        return self.down_to(self.group.size - replicas)

    def down_to(self, floor: int) -> Counts:
        """Gives valid counts, between the live ones and `to`, with room for `floor` replicas."""
        if floor > self.to.maximum and Field.MAX not in self.wanted:
            return self.live  # its minimum is above its maximum, which is not ours to raise
        step = replace(self.to, maximum=max(self.to.maximum, floor))
        if Field.REPLICAS in self.wanted:
            return replace(step, replicas=max(self.to.replicas, floor))
        if self.group.replicas_gained(step) < floor - self.group.size:
            return replace(step, minimum=floor)  # only the minimum holds this group up
        return step
