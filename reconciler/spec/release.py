"""The annotation in which a cluster records the last release whose hook waited and succeeded."""

import msgspec

from reconciler.model.counts import FIELDS, Counts
from reconciler.model.release import Release
from reconciler.spec.annotations import PREFIX

RELEASED = PREFIX + "released"


class _Stored(msgspec.Struct):
    generation: int
    counts: dict[str, tuple[int, int, int]]


def read_release(text: str) -> Release | None:
    """One that cannot be read counts as absent, so that the next hook judges everything."""
    try:
        stored = msgspec.json.decode(text, type=_Stored)
    except (msgspec.DecodeError, RecursionError):
        return None
    return Release(stored.generation, {name: Counts(*its) for name, its in stored.counts.items()})


def write_release(release: Release) -> str:
    counts = {name: [its[field] for field in FIELDS] for name, its in release.counts.items()}
    return msgspec.json.encode({"generation": release.generation, "counts": counts}).decode()
