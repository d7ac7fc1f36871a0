"""The mode and the limits that a command obeys, and the installations that they come from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reconciler.model.desired import ScaleDown

DEFAULT_MAX_SHRINKS = 10

_CAUTION = (ScaleDown.ANY, ScaleDown.IDLE_FIRST, ScaleDown.GRACEFUL)
# What an installation sets, and how to choose where several manage one service.
_STRICTEST: Mapping[str, Callable[[list[Any]], Any]] = {
    "observe": any,
    "scale_down": lambda modes: max(modes, key=_CAUTION.index),
    "max_scale_down": min,
    "max_shrinks": min,
    "max_workers": min,
}
SETTINGS = tuple(_STRICTEST)


@dataclass(frozen=True, slots=True)
class Installation:
    """A release of the chart, as it describes itself in the cluster."""

    name: str
    selector: str
    scheduled: bool  # it has a CronJob, and not only a Helm hook
    settings: Mapping[str, Any]  # those of SETTINGS that it sets
    services: tuple[str, ...] | None = None  # if its hook is limited to some services, their keys


@dataclass(frozen=True, slots=True)
class Policy:
    observe: bool = False
    max_scale_down: int | None = None
    max_shrinks: int = DEFAULT_MAX_SHRINKS
    max_workers: int | None = None
    scale_down: ScaleDown = ScaleDown.GRACEFUL
    given: frozenset[str] = frozenset()  # the settings from options, which no installation changes
    may_ask_ray: bool = True  # False for `wait`, which only reads: asking Ray takes an exec
    groups: frozenset[str] | None = None  # only these, for `scale`

    @property
    def is_all_given(self) -> bool:
        return self.given.issuperset(SETTINGS)

    def under(self, installations: Sequence[Installation]) -> "Policy":
        """The policy for a service that these installations manage."""
        if not installations:
            return self
        inherited = {
            name: strictest(values)
            for name, strictest in _STRICTEST.items()
            if name not in self.given
            if (values := [each.settings[name] for each in installations if name in each.settings])
        }
        return replace(self, **inherited)


def in_charge(covering: Sequence[Installation]) -> tuple[Installation, ...]:
    """Which of the installations that cover a service set its policy.

    A CronJob outranks a hook. Among equals, one that patches outranks one that only observes.
    """

    def rank(installation: Installation) -> tuple[bool, bool]:
        return installation.scheduled, not installation.settings.get("observe")

    best = max(map(rank, covering), default=None)
    return tuple(each for each in covering if rank(each) == best)
