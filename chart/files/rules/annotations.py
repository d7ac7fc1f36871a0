"""The names and size limits of raydrift's annotations, and checks for mistakes in them."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator, Mapping

from reconciler.rules.spelling import nearest

FIELD_MANAGER = "raydrift"  # its name in managedFields
PREFIX = "raydrift.io/"
ENABLED = PREFIX + "enabled"
DEFAULT_SELECTOR = f"{ENABLED}=true"
CONFIGMAP = PREFIX + "configmap"
SOURCE = PREFIX + "source"
MODE = PREFIX + "mode"
PAUSED_UNTIL = PREFIX + "paused-until"
SCALE_DOWN = PREFIX + "scale-down"
OVERRIDE = PREFIX + "override"
EVACUATE = PREFIX + "evacuate"  # users of 0.3.0 stored it; it has no effect
ANNOTATIONS = (CONFIGMAP, SOURCE, MODE, PAUSED_UNTIL, SCALE_DOWN, OVERRIDE, EVACUATE)
# Outside the prefix, where a name that is not a setting makes the service invalid.
PAUSE_NOTE = f"notes.{PREFIX}pause"
# On a RayCluster:
OWED = PREFIX + "owed"
RELEASED = PREFIX + "released"
PATCHED = PREFIX + "patched"
COUNTS_FROM = PREFIX + "counts-from"
COPIED_GROUPS = PREFIX + "copied-groups"
KUBERAY_VERSION = "ray.io/kuberay-version"  # from KubeRay 1.2

# Tenants write annotations, and the time to read them is taken from everyone's run.
MOST_ANNOTATIONS = 200  # of a RayService; each name is compared with ours
MOST_OVERRIDES = 100
MOST_OWED_LINES = 2 * MOST_OVERRIDES  # a group has one for its override, and one for its spare
LONGEST_PAUSE_NOTE = 8 * 1024  # a longer one is ignored, since no decision rests on it
_WORD, _RECORD = 1024, 64 * 1024
SERVICE_LIMITS = {**dict.fromkeys(ANNOTATIONS, _WORD), OVERRIDE: _RECORD}
CLUSTER_LIMITS = {
    **dict.fromkeys((COUNTS_FROM, KUBERAY_VERSION), _WORD),
    **dict.fromkeys((OWED, RELEASED, PATCHED, COPIED_GROUPS), _RECORD),
}


def past_their_limits(annotations: Mapping[str, str], limits: Mapping[str, int]) -> dict[str, str]:
    """Returns a message for each annotation that is too large to read. The limits are lengths."""
    causes = {}
    for key in annotations.keys() & limits.keys():
        if len(annotations[key]) > limits[key]:
            causes[key] = f"annotation {key} has more than {limits[key]:,} characters"
        elif key == OWED and annotations[key].count("\n") >= MOST_OWED_LINES:
            causes[key] = f"annotation {key} has more than {MOST_OWED_LINES} lines"
    return dict(sorted(causes.items()))


def usual_configmap(service: str) -> str:
    return f"{service}-workers"


def set_as_labels(annotations: Mapping[str, str], labels: Mapping[str, str]) -> list[str]:
    return [key for key in ANNOTATIONS if key in labels and key not in annotations]


def too_many(annotations: Mapping[str, str]) -> list[str]:
    """Returns a message if there are too many annotations to check for misspellings."""
    over = len(annotations) > MOST_ANNOTATIONS
    return [f"it has more than {MOST_ANNOTATIONS} annotations"] if over else []


def unknown_annotations(annotations: Mapping[str, str]) -> Iterator[str]:
    return (key for key in annotations if key not in ANNOTATIONS and _is_ours(key))


def meant_name(key: str) -> str | None:
    """The annotation that `key` is nearest to, without its prefix."""
    return nearest(re.split("[./]", key)[-1], (known.removeprefix(PREFIX) for known in ANNOTATIONS))


@functools.lru_cache(maxsize=1024)
def _is_ours(key: str) -> bool:
    """Whether the key has our prefix, or is one of ours with a typo such as `raydirft.io/`."""
    owner = re.split("[./]", key.lower())[0]
    near_us = difflib.get_close_matches(owner, ["raydrift"], cutoff=0.8)
    return key.lower().startswith(PREFIX) or bool(near_us and meant_name(key))
