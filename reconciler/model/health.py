"""Whether a service serves, and why not."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class HealthState(StrEnum):
    """How well a service serves. The first state that fits applies."""

    DELETING = "deleting"
    SUSPENDED = "suspended"
    STARTING = "starting"
    DOWN = "down"
    STUCK = "stuck"
    DEGRADED = "degraded"
    ROLLING = "rolling"
    HEALTHY = "healthy"


_MEANINGS = {
    HealthState.DELETING: "The service is being deleted.",
    HealthState.SUSPENDED: "The service is suspended.",
    HealthState.STARTING: "The service has not served yet.",
    HealthState.ROLLING: "A roll is under way.",
    HealthState.HEALTHY: "Its workers run, and KubeRay reports no fault.",
}


class Cause(NamedTuple):
    """One sentence about a service, without its full stop."""

    fact: str
    detail: str = ""  # text that an application may have written, or that keeps changing

    def __str__(self) -> str:
        return f"{self.fact} ({self.detail})." if self.detail else f"{self.fact}."


@dataclass(frozen=True, slots=True)
class Health:
    state: HealthState
    causes: tuple[Cause, ...] = ()  # a service that is down, stuck or degraded has at least one

    @property
    def message(self) -> str:
        return " ".join(map(str, self.causes)) or _MEANINGS[self.state]

    @property
    def summary(self) -> str:
        """The message without its details, which may be secret and do not suit a metric's label."""
        return " ".join(f"{cause.fact}." for cause in self.causes) or _MEANINGS[self.state]
