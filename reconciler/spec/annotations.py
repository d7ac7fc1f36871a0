"""Reads the labels and annotations by which a service opts in."""

import difflib
import functools
import itertools
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import TypeVar

from reconciler.base.text import quote
from reconciler.model.desired import Mode, ScaleDown, Settings, Source
from reconciler.spec.reader import nearest
from reconciler.spec.temporary import read_overrides, read_pause_note

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)

PREFIX = "raydrift.io/"
ENABLED = PREFIX + "enabled"
DEFAULT_SELECTOR = f"{ENABLED}=true"
CONFIGMAP = PREFIX + "configmap"
SOURCE = PREFIX + "source"
MODE = PREFIX + "mode"
PAUSED_UNTIL = PREFIX + "paused-until"
SCALE_DOWN = PREFIX + "scale-down"
OVERRIDE = PREFIX + "override"
ANNOTATIONS = (CONFIGMAP, SOURCE, MODE, PAUSED_UNTIL, SCALE_DOWN, OVERRIDE)
# Outside the prefix, so that the first release ignores it and does not call the service invalid.
PAUSE_NOTE = f"notes.{PREFIX}pause"

_MOST_STRAYS = 20  # each costs a slow guess, and one already makes the service invalid
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_RFC3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)


def is_object_name(text: str) -> bool:
    return len(text) <= 253 and _OBJECT_NAME.fullmatch(text) is not None


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def read_settings(
    service: str, annotations: Mapping[str, str], labels: Mapping[str, str]
) -> Settings:
    """Anything unclear is an error, so that a mistyped pause never leads to a patch."""
    errors = [
        f"{key} is set as a label; it must be an annotation"
        for key in ANNOTATIONS
        if key in labels and key not in annotations
    ]
    strays = (key for key in annotations if key not in ANNOTATIONS and _is_ours(key))
    errors += map(_unknown, itertools.islice(strays, _MOST_STRAYS))

    def read(key: str, parse: Callable[[str], T]) -> T | None:
        if key not in annotations:
            return None
        try:
            return parse(annotations[key].strip())
        except ValueError as error:
            errors.append(f"annotation {key} is {quote(annotations[key])}; expected {error}")
            return None

    paused_until, note = read(PAUSED_UNTIL, _time), annotations.get(PAUSE_NOTE)
    return Settings(
        configmap=read(CONFIGMAP, _name) or f"{service}-workers",
        source=read(SOURCE, lambda text: _choice(Source, text)) or Source.CONFIGMAP,
        mode=read(MODE, lambda text: _choice(Mode, text)),
        paused_until=paused_until,
        pause_note=read_pause_note(paused_until, note) if paused_until and note else None,
        overrides=read(OVERRIDE, read_overrides) or (),
        scale_down=read(SCALE_DOWN, lambda text: _choice(ScaleDown, text)),
        errors=tuple(errors),
    )


@functools.lru_cache(maxsize=1024)
def _is_ours(key: str) -> bool:
    """Under our prefix, or near one of our names under a slip such as `raydirft.io/`."""
    owner = re.split("[./]", key.lower())[0]
    near_us = difflib.get_close_matches(owner, ["raydrift"], cutoff=0.8)
    return key.lower().startswith(PREFIX) or bool(near_us and _meant(key))


def _meant(key: str) -> str | None:
    return nearest(re.split("[./]", key)[-1], (known.removeprefix(PREFIX) for known in ANNOTATIONS))


def _unknown(key: str) -> str:
    if key == ENABLED:
        return f"{ENABLED} is set as an annotation; it must be a label"
    guess = _meant(key)
    advice = f"did you mean {PREFIX}{guess}?" if guess else "remove it"
    return f"unknown annotation {quote(key)}; {advice}"


def _name(text: str) -> str:
    if not is_object_name(text):
        raise ValueError("the name of a ConfigMap in the service's namespace")
    return text


def _choice(choices: type[E], text: str) -> E:
    try:
        return choices(text)
    except ValueError:
        raise ValueError(" or ".join(choices)) from None


def _time(text: str) -> datetime:
    try:
        if _RFC3339.fullmatch(text.upper()):
            return datetime.fromisoformat(text.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError("an RFC 3339 time such as 2030-01-31T18:00:00Z")
