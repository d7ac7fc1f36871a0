"""The annotation in which a RayCluster records raydrift's last patch of its counts."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec

from reconciler.model.counts import Field
from reconciler.model.patched import Patched


class _Stored(msgspec.Struct, omit_defaults=True):
    counts: dict[str, dict[Field, int]]
    undone: tuple[Annotated[datetime, msgspec.Meta(tz=True)], ...] = ()
    by: str = ""


def read_patched(text: str) -> Patched | None:
    """Parses the record. An unreadable one counts as absent, since it is only used for a report."""
    try:
        stored = msgspec.json.decode(text, type=_Stored)
        undone = tuple(time.astimezone(UTC) for time in stored.undone[-2:])
    except (ValueError, OverflowError, RecursionError):
        return None
    return Patched(stored.counts, undone, stored.by)


def write_patched(record: Patched) -> str:
    counts = {group: dict(its) for group, its in record.counts.items()}
    return msgspec.json.encode(_Stored(counts, record.undone, record.by)).decode()
