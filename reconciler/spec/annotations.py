"""Reads the labels and annotations by which a service opts in."""

import itertools
import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import TypeVar

from reconciler.base.text import quote
from reconciler.model.desired import Mode, ScaleDown, Settings, Source
from reconciler.rules.annotations import (
    CONFIGMAP,
    ENABLED,
    MODE,
    OVERRIDE,
    PAUSE_NOTE,
    PAUSED_UNTIL,
    PREFIX,
    SCALE_DOWN,
    SERVICE_LIMITS,
    SOURCE,
    meant_name,
    past_their_limits,
    set_as_labels,
    too_many,
    unknown_annotations,
    usual_configmap,
)
from reconciler.rules.times import read_time
from reconciler.spec.temporary import read_overrides, read_pause_note

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)

_MOST_UNKNOWN = 20  # each costs a slow guess, and one already makes the service invalid
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")


def is_object_name(text: str) -> bool:
    return len(text) <= 253 and _OBJECT_NAME.fullmatch(text) is not None


def read_settings(
    service: str, annotations: Mapping[str, str], labels: Mapping[str, str]
) -> Settings:
    """Reads a service's settings. Anything unclear is an error: a mistyped pause must not patch."""
    errors = [
        f"{key} is set as a label; it must be an annotation"
        for key in set_as_labels(annotations, labels)
    ]
    strays = itertools.islice(unknown_annotations(annotations), _MOST_UNKNOWN)
    errors += too_many(annotations) or map(_unknown, strays)
    too_long = past_their_limits(annotations, SERVICE_LIMITS)
    errors += (f"{cause}; {_cure(key)}" for key, cause in too_long.items())

    def read(key: str, parse: Callable[[str], T]) -> T | None:
        if key not in annotations or key in too_long:
            return None
        try:
            return parse(annotations[key].strip())
        except ValueError as error:
            errors.append(f"annotation {key} is {quote(annotations[key])}; expected {error}")
            return None

    paused_until, note = read(PAUSED_UNTIL, read_time), annotations.get(PAUSE_NOTE)
    return Settings(
        configmap=read(CONFIGMAP, _name) or usual_configmap(service),
        source=read(SOURCE, lambda text: _choice(Source, text)) or Source.CONFIGMAP,
        mode=read(MODE, lambda text: _choice(Mode, text)),
        paused_until=paused_until,
        pause_note=read_pause_note(paused_until, note) if paused_until and note else None,
        overrides=read(OVERRIDE, read_overrides) or (),
        scale_down=read(SCALE_DOWN, lambda text: _choice(ScaleDown, text)),
        errors=tuple(errors),
    )


def _cure(key: str) -> str:
    return "`raydrift resume` removes it" if key == OVERRIDE else "correct it"


def _unknown(key: str) -> str:
    if key == ENABLED:
        return f"{ENABLED} is set as an annotation; it must be a label"
    guess = meant_name(key)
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
