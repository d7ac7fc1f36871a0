"""What a service's annotations and the Job's arguments ask for."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from hook.move import counts_of
from hook.report import InvalidError
from reconciler.rules.annotations import (
    ANNOTATIONS,
    CONFIGMAP,
    MODE,
    MOST_OVERRIDES,
    OVERRIDE,
    OWED,
    PAUSED_UNTIL,
    SCALE_DOWN,
    SERVICE_LIMITS,
    SOURCE,
    past_their_limits,
    set_as_labels,
    too_many,
    unknown_annotations,
    usual_configmap,
)
from reconciler.rules.base import Json, dig
from reconciler.rules.counts import CRD_DEFAULTS
from reconciler.rules.installations import SCALE_DOWNS
from reconciler.rules.removal import DRAIN_MARK, TIME_FOR_A_LAST_DRAIN
from reconciler.rules.times import is_in_force, read_time

CHOICES = {
    SOURCE: ("configmap", "rayservice"),
    MODE: ("enforce", "observe"),
    SCALE_DOWN: SCALE_DOWNS,
}


class Override(NamedTuple):
    until: datetime
    replicas: int


def read_settings(meta: Json) -> Json:
    """Reads our annotations. Anything unclear is an error: a mistyped pause must not patch."""
    written = meta.get("annotations", {})
    for cause in (*too_many(written), *past_their_limits(written, SERVICE_LIMITS).values()):
        raise InvalidError(f"The RayService is not read, because {cause}.")
    for key in unknown_annotations(written):
        raise InvalidError(f"Unknown annotation {key}.")
    for key in set_as_labels(written, meta.get("labels", {})):
        raise InvalidError(f"{key} is set as a label; it must be an annotation.")
    return {key: read_setting(key, written[key].strip()) for key in ANNOTATIONS if key in written}


def read_setting(key: str, text: str) -> object:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if key == PAUSED_UNTIL:
            return read_time(text)
        if key == OVERRIDE:
            stored = json.loads(text).items()
            if len(stored) > MOST_OVERRIDES:
                raise InvalidError(f"Annotation {key} has more than {MOST_OVERRIDES} overrides.")
            return {
                group: Override(read_time(its["until"]), its["replicas"]) for group, its in stored
            }
        if text in CHOICES.get(key, [text]):
            return text
    raise InvalidError(f"Annotation {key} cannot be {text[:200]!r}.")


def desired_counts(service: Json, settings: Json, given: Json) -> dict[str, Json]:
    """Returns the desired counts of each group, by the group's name."""
    if settings.get(SOURCE) == "rayservice":
        config = service["spec"]["rayClusterConfig"]
        fields = list(CRD_DEFAULTS)[1:] if config.get("enableInTreeAutoscaling") else CRD_DEFAULTS
        desired = {
            group["groupName"]: {field: group.get(field, CRD_DEFAULTS[field]) for field in fields}
            for group in config.get("workerGroupSpecs") or ()
        }
    elif settings.get(CONFIGMAP, usual_configmap(given["name"])) == given["configMap"]:
        desired = given["groups"]
    else:
        raise InvalidError(
            f"These counts are those of ConfigMap {given['configMap']}, but the service uses "
            f"another. Make {CONFIGMAP} and the chart's configMapName agree."
        )
    for name, counts in desired.items():
        if counts_of(counts).replicas < 0 or not counts_of(counts).in_order:
            raise InvalidError(f"Group {name!r} has counts that are out of order: {counts}.")
    return desired


def owed(cluster: Json) -> Json:
    """What the cluster records of overrides, by group."""
    records = {}
    for its in _owed_lines(cluster):
        with suppress(ValueError, LookupError, TypeError):
            records[its["group"]] = {
                **its,
                **{key: dict(its[key]) for key in ("before", "written")},
            }
    return records


def replacements(cluster: Json) -> list[Json]:
    return [its for its in _owed_lines(cluster) if "replacing" in its]


def spare_counts(cluster: Json, now: datetime) -> dict[str, Json | None]:
    """Gives each replaced group's counts without its spares, or None until its time is over."""
    groups = {group["groupName"]: group for group in cluster["spec"].get("workerGroupSpecs") or ()}
    found: dict[str, Json | None] = {}
    for its in replacements(cluster):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            live, written = groups[its["group"]], its["written"]
            usual = {f: live[f] - n for f, n in its["added"].items() if live.get(f) == written[f]}
            has_drain = DRAIN_MARK in str(live.get("scaleStrategy"))
            is_on = is_in_force(read_time(its["until"]), now - TIME_FOR_A_LAST_DRAIN * has_drain)
            found[its["group"]] = None if is_on else usual
    return found


def _owed_lines(cluster: Json) -> Iterator[Json]:
    for line in (dig(cluster, "metadata", "annotations", OWED) or "").split("\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(its := json.loads(line), dict):
                yield its
