"""What a cluster records of raydrift's last patch, so that the next run can tell if it lasted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from reconciler.model.counts import Field


@dataclass(frozen=True, slots=True)
class Patched:
    counts: Mapping[str, Mapping[Field, int]] = field(default_factory=dict)  # as written, by group
    undone: tuple[datetime, ...] = ()  # the last two times that a run found a patch undone
    by: str = ""  # who had last written the groups then
