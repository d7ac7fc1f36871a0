"""The annotation in which a RayCluster records what overrides and spare workers must give back.

Each has a line of JSON that starts with its group's name, so that `guardrails.keepCounts` can carry
over the lines of just those groups whose counts it copies.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, TypeVar

import msgspec

from reconciler.model.counts import Field
from reconciler.model.replacement import Replacement
from reconciler.model.temporary import Owed
from reconciler.rules.annotations import OWED
from reconciler.spec.records import readable

__all__ = ["OWED", "read_owed", "read_replacements", "write_owed"]

T = TypeVar("T", "_Line", "_ReplacementLine")

_LONG_PAST = datetime(2000, 1, 1, tzinfo=UTC)
_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Counts = dict[Field, Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]]


class _Line(msgspec.Struct):
    group: str
    until: Annotated[datetime, msgspec.Meta(tz=True)]
    before: _Counts
    written: _Counts


class _ReplacementLine(msgspec.Struct, rename="camel", omit_defaults=True):
    group: str
    replacing: list[str]
    until: Annotated[datetime, msgspec.Meta(tz=True)]
    max_surge: _Number
    added: dict[Field, _Number]
    written: dict[Field, _Number]
    evacuates: bool = False  # only 0.3.0 wrote it; such a replacement counts as expired


def read_owed(text: str) -> dict[str, Owed]:
    """Reads the records of overrides, by group."""
    return {each.group: Owed(each.until, each.before, each.written) for each in _read(text, _Line)}


def read_replacements(text: str) -> dict[str, Replacement]:
    """Reads the records of replacements, by group."""
    return {
        each.group: Replacement(
            frozenset(each.replacing),
            _LONG_PAST if each.evacuates else each.until,
            each.max_surge,
            each.added,
            each.written,
        )
        for each in _read(text, _ReplacementLine)
    }


def write_owed(overrides: Mapping[str, Owed], replacements: Mapping[str, Replacement]) -> str:
    lines: list[msgspec.Struct] = [
        _Line(group, each.until, dict(each.before), dict(each.written))
        for group, each in overrides.items()
    ]
    lines += (
        _ReplacementLine(
            group,
            sorted(each.pods),
            each.until,
            each.max_surge,
            dict(each.added),
            dict(each.written),
        )
        for group, each in replacements.items()
    )
    return readable(OWED, "\n".join(msgspec.json.encode(line).decode() for line in lines))


def _read(text: str, kind: type[T]) -> Iterator[T]:
    """Decodes the lines of one kind. An unreadable one is skipped, so its counts stay unchanged."""
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError, OverflowError):
            stored = msgspec.json.decode(line, type=kind)
            stored.until = stored.until.astimezone(UTC)
            yield stored
