"""The mode and the limits that a command obeys, and the installations that they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reconciler.model.desired import ScaleDown
from reconciler.model.replacement import Replacement
from reconciler.rules.installations import (
    DEFAULT_MAX_SHRINKS,
    SETTINGS,
    Installation,
    in_charge,
    strictest,
)

__all__ = ["DEFAULT_MAX_SHRINKS", "SETTINGS", "Installation", "Policy", "in_charge"]


@dataclass(frozen=True, slots=True)
class Policy:
    observe: bool = False
    max_scale_down: int | None = None
    max_shrinks: int = DEFAULT_MAX_SHRINKS
    max_workers: int | None = None
    scale_down: ScaleDown = ScaleDown.GRACEFUL
    given: frozenset[str] = frozenset()  # the settings from options, which no installation changes
    may_ask_ray: bool = True  # False for `wait`, which only reads: asking Ray takes an exec
    groups: frozenset[str] | None = None  # only these, for `scale` and `replace`
    replacement: Replacement | None = None  # what `replace` asks for, of any group

    @property
    def is_all_given(self) -> bool:
        return self.given.issuperset(SETTINGS)

    def under(self, installations: Sequence[Installation]) -> "Policy":
        """The policy for a service that these installations manage."""
        if not installations:
            return self
        inherited = strictest(installations)
        for name in self.given:
            inherited.pop(name, None)
        return replace(self, **inherited)
