"""Foresees whether KubeRay starts a new cluster, by the rules of its hash."""

import re
from collections.abc import Iterator
from typing import Any

from reconciler.kube.resources import Json
from reconciler.model.rollout import Proposal, Rollout
from reconciler.rules.quantities import amount

_GROUPS = "workerGroupSpecs"
# The version from which the hash leaves out each key.
_UNHASHED = {
    "replicas": (1, 0),
    "workersToDelete": (1, 0),
    "minReplicas": (1, 2),
    "maxReplicas": (1, 2),
    "tolerations": (1, 5, 2),
    "schedulingGates": (1, 5, 2),
}
_UNHASHED_AT_THE_TOP = ("upgradeStrategy", "suspend")
# What the CRD fills in, so that a live service has it and a manifest need not.
_DEFAULTS = {
    "protocol": "TCP",
    "numOfHosts": 1,
    "priority": 0,
    "optional": False,
    "readOnly": False,
}
_FREE_KEYS = ("labels", "annotations", "nodeSelector", "rayStartParams")
_QUANTITIES = ("requests", "limits")


def rollout(live: Json, proposed: Json, operator_version: str | None) -> Proposal | None:
    """Both are a RayService's `spec`. Before 1.2, KubeRay gives its clusters no version."""
    version = _version(operator_version)
    unhashed = {key for key, since in _UNHASHED.items() if version >= since}
    old, new = (_hashed(spec.get("rayClusterConfig") or {}, unhashed) for spec in (live, proposed))
    if old == new:
        return None
    kept = len(old.get(_GROUPS, ()))
    if old | {_GROUPS: old.get(_GROUPS, [])} == new | {_GROUPS: new.get(_GROUPS, [])[:kept]}:
        return Proposal(Rollout.APPEND)
    rolls = (proposed.get("upgradeStrategy") or {}).get("type") != "None"
    return Proposal(Rollout.ROLL if rolls else Rollout.BLOCKED, tuple(_differences(old, new, "")))


def _version(text: str | None) -> tuple[int, ...]:
    if text is None:
        return (1, 1)
    match = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})\.([0-9]{1,4})", text)
    return tuple(map(int, match.groups())) if match else max(_UNHASHED.values())  # `nightly`


def _hashed(config: Json, unhashed: set[str]) -> Json:
    def plain(value: Any, parent: str) -> Any:  # noqa: ANN401 - JSON
        if isinstance(value, list):
            return [plain(each, parent) for each in value]
        if parent in _FREE_KEYS or not isinstance(value, dict):
            return value
        if parent in _QUANTITIES:
            return {name: amount(str(quantity)) for name, quantity in value.items()}
        inner = ((key, plain(each, key)) for key, each in value.items() if key not in unhashed)
        return {k: v for k, v in inner if v not in (None, "", [], {}) and _DEFAULTS.get(k) != v}

    kept: Json = plain({k: v for k, v in config.items() if k not in _UNHASHED_AT_THE_TOP}, "")
    return kept


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:  # noqa: ANN401 - JSON
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{path}[{position}]")
    elif old != new:
        yield path
