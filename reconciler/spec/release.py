"""The annotation in which a cluster records the last release whose hook waited and succeeded."""

import msgspec

from reconciler.model.counts import FIELDS, Counts
from reconciler.model.release import Release
from reconciler.rules.annotations import RELEASED
from reconciler.spec.records import readable


class _Stored(msgspec.Struct):
    generation: int
    counts: dict[str, tuple[int, int, int]]


def read_release(text: str) -> Release | None:
    """Parses the record. An unreadable one counts as absent, so the next hook judges everything."""
    try:
        stored = msgspec.json.decode(text, type=_Stored)
    except (msgspec.DecodeError, RecursionError):
        return None
    return Release(stored.generation, {name: Counts(*its) for name, its in stored.counts.items()})


def write_release(release: Release) -> str:
    counts = {name: [its[field] for field in FIELDS] for name, its in release.counts.items()}
    stored = {"generation": release.generation, "counts": counts}
    return readable(RELEASED, msgspec.json.encode(stored).decode())
