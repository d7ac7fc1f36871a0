"""The three numbers that raydrift manages."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from reconciler.rules import counts as rules

MAX_COUNT = rules.MAX_COUNT


class Field(StrEnum):
    REPLICAS = "replicas"
    MIN = "minReplicas"
    MAX = "maxReplicas"


FIELDS = tuple(Field)


@dataclass(frozen=True, slots=True)
class Counts(rules.Counts):
    """A group's replicas, minimum and maximum, which can also be read by `Field`."""

    def __getitem__(self, field: Field) -> int:
        if field is Field.REPLICAS:
            return self.replicas
        return self.minimum if field is Field.MIN else self.maximum

    def merged(self, values: Mapping[Field, int]) -> "Counts":
        return Counts(*(values.get(field, self[field]) for field in FIELDS))

    def differences(self, values: Mapping[Field, int]) -> list[Field]:
        return [field for field, value in values.items() if self[field] != value]


CRD_DEFAULTS = Counts(*(rules.CRD_DEFAULTS[field] for field in FIELDS))
