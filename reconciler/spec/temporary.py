"""How overrides, and the note beside a pause, are stored in annotations."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from reconciler.base.errors import InvalidError
from reconciler.base.text import printable, shorten
from reconciler.model.counts import MAX_COUNT, Field
from reconciler.model.temporary import Override, Term
from reconciler.rules.annotations import (
    LONGEST_PAUSE_NOTE,
    MOST_OVERRIDES,
    OVERRIDE,
    SERVICE_LIMITS,
)

LONGEST_REASON = 200

_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)]


class _Term(msgspec.Struct, omit_defaults=True, kw_only=True):
    until: Annotated[datetime, msgspec.Meta(tz=True)]
    by: str = ""
    reason: str = ""

    def read(self) -> Term:
        by, reason = (shorten(text, LONGEST_REASON) for text in (self.by, self.reason))
        return Term(self.until.astimezone(UTC), by, reason)


class _Note(_Term, kw_only=True):
    since: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Override(_Term, forbid_unknown_fields=True, kw_only=True):
    replicas: _Count
    # Format 2 omits an empty `before`, so an empty one means that the clusters have the record.
    before: dict[str, dict[Field, _Count]] | None = None
    earlier: tuple[_Count, ...] = ()


_Overrides = Annotated[dict[str, _Override], msgspec.Meta(max_length=MOST_OVERRIDES)]


def read_overrides(text: str) -> tuple[Override, ...]:
    """Parses the override annotation. Raises ValueError, with what was expected."""
    try:
        stored = msgspec.json.decode(text, type=_Overrides)
        return tuple(
            Override(
                group,
                each.replicas,
                each.read(),
                each.before or {},
                each.earlier,
                each.before == {},
            )
            for group, each in stored.items()
        )
    except (ValueError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"the JSON that `raydrift scale` writes ({printable(shorten(str(error), 200))}); "
            "`raydrift resume` removes it"
        ) from None


def write_overrides(overrides: Iterable[Override]) -> str | None:
    """Returns the text of the override annotation, or None, which removes it, if there are none."""
    stored = {
        each.group: _Override(
            replicas=each.replicas,
            until=each.term.until,
            by=each.term.by,
            reason=each.term.reason,
            before={name: dict(counts) for name, counts in each.before.items()}
            or ({} if each.recorded else None),
            earlier=each.earlier,
        )
        for each in overrides
    }
    text = msgspec.json.encode(stored).decode()
    if len(stored) > MOST_OVERRIDES or len(text) > SERVICE_LIMITS[OVERRIDE]:
        raise InvalidError(
            f"Nothing was changed, because a service may have {MOST_OVERRIDES} overrides, in "
            f"{SERVICE_LIMITS[OVERRIDE]:,} characters. End some with `raydrift resume`."
        )
    return text if stored else None


def read_pause_note(until: datetime, note: str) -> Term | None:
    """Parses a pause's note. Returns None if it is unreadable, or was left by another pause."""
    if len(note) > LONGEST_PAUSE_NOTE:
        return None
    try:
        stored = msgspec.json.decode(note, type=_Note)
        term = replace(stored.read(), since=stored.since)
    except (ValueError, OverflowError, RecursionError):
        return None
    return term if term.until == until else None


def write_pause_note(term: Term) -> str:
    note = _Note(until=term.until, by=term.by, reason=term.reason, since=term.since)
    return msgspec.json.encode(note).decode()
