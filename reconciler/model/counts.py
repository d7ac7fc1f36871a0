"""The three numbers that raydrift manages."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

MAX_COUNT = 2**31 - 1


class Field(StrEnum):
    REPLICAS = "replicas"
    MIN = "minReplicas"
    MAX = "maxReplicas"


FIELDS = tuple(Field)


@dataclass(frozen=True, slots=True)
class Counts:
    replicas: int
    minimum: int
    maximum: int

    def __getitem__(self, field: Field) -> int:
        if field is Field.REPLICAS:
            return self.replicas
        return self.minimum if field is Field.MIN else self.maximum

    @property
    def size(self) -> int:
        """The replicas that KubeRay runs. It clamps in this order, and writes nothing back."""
        return max(0, min(max(self.replicas, self.minimum), self.maximum))

    @property
    def in_order(self) -> bool:
        """Whether the bounds are valid. From 1.6, KubeRay ignores a cluster with invalid ones."""
        return 0 <= self.minimum <= self.maximum

    def merged(self, values: Mapping[Field, int]) -> "Counts":
        return Counts(*(values.get(field, self[field]) for field in FIELDS))

    def differences(self, values: Mapping[Field, int]) -> list[Field]:
        return [field for field, value in values.items() if self[field] != value]


CRD_DEFAULTS = Counts(replicas=0, minimum=0, maximum=MAX_COUNT)
