"""What the user asked for: a desired spec, and the annotations on a service."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from reconciler.model.counts import Field
from reconciler.model.temporary import Override, Term
from reconciler.rules.times import is_in_force


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """An error or a warning about a document."""

    line: int | None
    cause: str

    def at(self, origin: str) -> str:
        return f"{origin}{f', line {self.line}' if self.line else ''}: {self.cause}"


@dataclass(frozen=True, slots=True)
class DesiredGroup:
    name: str
    counts: Mapping[Field, int]  # only those given
    hosts: int | None = None
    line: int | None = None


class Source(StrEnum):
    CONFIGMAP = "configmap"
    RAYSERVICE = "rayservice"


@dataclass(frozen=True, slots=True)
class Spec:
    """A service's desired counts. With any error it has no groups, so that nothing changes."""

    origin: str
    groups: tuple[DesiredGroup, ...] = ()
    errors: tuple[Diagnostic, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    revision: str | None = None  # the resourceVersion of its ConfigMap
    source: Source = Source.CONFIGMAP


class Provenance(NamedTuple):
    """Where a desired count comes from."""

    source: str
    revision: str


class Overridden(NamedTuple):
    """The counts of one group that an override decides. They replace the spec's."""

    counts: Mapping[Field, int]
    provenance: Provenance
    until: datetime
    before: Mapping[Field, int]  # the counts to restore at its end
    ended: bool = False
    keeps_record: bool = False  # the cluster keeps an empty record once all is restored


class Mode(StrEnum):
    ENFORCE = "enforce"
    OBSERVE = "observe"


class ScaleDown(StrEnum):
    ANY = "any"
    IDLE_FIRST = "idle-first"
    GRACEFUL = "graceful"


@dataclass(frozen=True, slots=True)
class Settings:
    configmap: str
    source: Source = Source.CONFIGMAP
    mode: Mode | None = None  # unset differs from `enforce` under Kueue
    paused_until: datetime | None = None
    scale_down: ScaleDown | None = None  # None leaves it to --scale-down
    errors: tuple[str, ...] = ()
    pause_note: Term | None = None  # who set `paused_until`, and why
    overrides: tuple[Override, ...] = ()  # in force or ended

    def pause_at(self, now: datetime) -> Term | None:
        if self.paused_until is None or not is_in_force(self.paused_until, now):
            return None
        return self.pause_note or Term(self.paused_until)

    def overrides_at(self, now: datetime) -> list[Override]:
        return [each for each in self.overrides if is_in_force(each.term.until, now)]

    @property
    def needs_configmap(self) -> bool:
        return self.source is Source.CONFIGMAP and not self.errors
