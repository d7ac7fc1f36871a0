"""PodDisruptionBudgets: those that exist, and those that evacuation wants."""

from dataclasses import dataclass

from reconciler.model.snapshot import Key
from reconciler.rules.base import Json


@dataclass(frozen=True, slots=True)
class DisruptionBudget:
    key: Key
    uid: str
    spec: Json
    installation: str | None = None  # None for a user's own
    service: str = ""
    owners: tuple[str, ...] = ()  # their names


@dataclass(frozen=True, slots=True)
class WantedBudget:
    key: Key
    service: str
    spec: Json


@dataclass(frozen=True, slots=True, eq=False)
class BudgetChange:
    """It creates a budget if there is no old one, and deletes it if there is no new one."""

    key: Key
    service: Key
    old: DisruptionBudget | None
    new: WantedBudget | None

    @property
    def done(self) -> str:
        return "deleted" if self.new is None else "changed" if self.old else "created"
