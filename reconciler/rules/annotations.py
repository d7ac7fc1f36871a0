"""The names of raydrift's labels and annotations, and the slips that make a service invalid."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator, Mapping

from reconciler.rules.spelling import nearest

PREFIX = "raydrift.io/"
ENABLED = PREFIX + "enabled"
DEFAULT_SELECTOR = f"{ENABLED}=true"
CONFIGMAP = PREFIX + "configmap"
SOURCE = PREFIX + "source"
MODE = PREFIX + "mode"
PAUSED_UNTIL = PREFIX + "paused-until"
SCALE_DOWN = PREFIX + "scale-down"
OVERRIDE = PREFIX + "override"
EVACUATE = PREFIX + "evacuate"
ANNOTATIONS = (CONFIGMAP, SOURCE, MODE, PAUSED_UNTIL, SCALE_DOWN, OVERRIDE, EVACUATE)
OWED = PREFIX + "owed"  # on a RayCluster


def usual_configmap(service: str) -> str:
    return f"{service}-workers"


def set_as_labels(annotations: Mapping[str, str], labels: Mapping[str, str]) -> list[str]:
    return [key for key in ANNOTATIONS if key in labels and key not in annotations]


def unknown_annotations(annotations: Mapping[str, str]) -> Iterator[str]:
    return (key for key in annotations if key not in ANNOTATIONS and _is_ours(key))


def meant_name(key: str) -> str | None:
    """The annotation that `key` is nearest to, without its prefix."""
    return nearest(re.split("[./]", key)[-1], (known.removeprefix(PREFIX) for known in ANNOTATIONS))


@functools.lru_cache(maxsize=1024)
def _is_ours(key: str) -> bool:
    """Under our prefix, or near one of our names under a slip such as `raydirft.io/`."""
    owner = re.split("[./]", key.lower())[0]
    near_us = difflib.get_close_matches(owner, ["raydrift"], cutoff=0.8)
    return key.lower().startswith(PREFIX) or bool(near_us and meant_name(key))
