"""The annotation in which a RayCluster records the counts that overrides must give back.

Each group has a line of JSON that starts with its name, so that `guardrails.keepCounts` can carry
over the lines of just those groups whose counts it copies.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec

from reconciler.model.counts import Field
from reconciler.model.temporary import Owed
from reconciler.rules.annotations import OWED

__all__ = ["OWED", "read_owed", "write_owed"]

_Counts = dict[Field, Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]]


class _Line(msgspec.Struct):
    group: str
    until: Annotated[datetime, msgspec.Meta(tz=True)]
    before: _Counts
    written: _Counts


def read_owed(text: str) -> dict[str, Owed]:
    """By group. A line that cannot be read is passed over, so its counts stay as they are."""
    records = {}
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            stored = msgspec.json.decode(line, type=_Line)
            records[stored.group] = Owed(stored.until, stored.before, stored.written)
    return records


def write_owed(records: Mapping[str, Owed]) -> str:
    lines = (
        _Line(group, each.until, dict(each.before), dict(each.written))
        for group, each in records.items()
    )
    return "\n".join(msgspec.json.encode(line).decode() for line in lines)
