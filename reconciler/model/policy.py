"""The mode and the limits that a command obeys, and the installations that they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from reconciler.model.desired import ScaleDown
from reconciler.model.replacement import Replacement
from reconciler.rules.installations import (
    DEFAULT_MAX_SHRINKS,
    SCALE_DOWNS,
    SETTINGS,
    Installation,
    in_charge,
    strictest,
)

__all__ = ["DEFAULT_MAX_SHRINKS", "SETTINGS", "Installation", "Policy", "in_charge", "patching"]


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
    is_hook: bool = False  # it runs with a release, and maybe no other run follows
    foretells: bool = False  # it plans what the CronJobs will do, and not what this command may

    @property
    def is_all_given(self) -> bool:
        return self.given.issuperset(SETTINGS)

    @property
    def may_shrink(self) -> bool:
        return 0 not in {self.max_scale_down, self.max_shrinks}

    def under(self, installations: Sequence[Installation]) -> "Policy":
        """Gives the policy for a service that these installations manage."""
        if not installations:
            return self
        cronjobs = patching(installations) if self.foretells else []
        inherited = _loosest(cronjobs) if cronjobs else strictest(installations)
        for name in self.given:
            inherited.pop(name, None)
        return replace(self, **inherited)


def patching(installations: Sequence[Installation]) -> list[Installation]:
    """Picks the installations whose CronJob runs and patches."""
    running = (each for each in installations if each.scheduled and not each.suspended)
    return [each for each in running if not each.settings.get("observe")]


def _loosest(cronjobs: Sequence[Installation]) -> dict[str, Any]:
    """Gives the loosest value of each setting, since each CronJob obeys only its own."""
    loosest = {}
    for name in SETTINGS:
        values: list[Any] = [each.settings.get(name) for each in cronjobs]
        if None not in values:
            is_mode = name == "scale_down"
            loosest[name] = min(values, key=SCALE_DOWNS.index) if is_mode else max(values)
    return loosest
