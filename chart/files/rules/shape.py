"""What a group's workers offer. Lower counts that are meant for one shape must not hit another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from reconciler.rules.base import Json, dig
from reconciler.rules.quantities import amount

# For each container: `requests` or `limits`, the name of a resource, and its quantity.
WrittenResources = tuple[tuple[tuple[str, str, str], ...], ...]
# A pod's totals, by `requests` or `limits` and the name of the resource.
Resources = frozenset[tuple[tuple[str, str], float]]

# Beside its resources, these decide what a worker offers. The chart's `raydrift.likeGroups` has
# them too. Tolerations are left out, because KubeRay starts no new cluster for them.
START_TRAITS = (
    "num-cpus",
    "num-gpus",
    "memory",
    "object-store-memory",
    "resources",
    "labels",
    "labels-file",
)
GROUP_TRAITS = ("resources", "labels")
POD_TRAITS = (
    "resourceClaims",
    "nodeSelector",
    "affinity",
    "nodeName",
    "runtimeClassName",
    "schedulerName",
)


class Shaped(Protocol):
    @property
    def resources(self) -> Resources: ...
    @property
    def hosts(self) -> int | None: ...
    @property
    def traits(self) -> frozenset[str]: ...


class Shape(NamedTuple):
    resources: Resources
    hosts: int | None
    traits: frozenset[str]


def shape_of(group: Json) -> Shape:
    resources = total_resources(written_resources(group))
    return Shape(resources, group.get("numOfHosts"), traits_of(group))


def has_shape_of(live: Shaped, wanted: Shaped) -> bool:
    """Whether `live` has the resources and hosts of `wanted`, and at least its traits.

    Admission may give a cluster traits that its service lacks, as Kueue does a node pool.
    """
    same_size = (live.resources, live.hosts or 1) == (wanted.resources, wanted.hosts or 1)
    return same_size and live.traits >= wanted.traits


def is_reshaped(live: Shaped, wanted: Shaped, *, rolls: bool, has_successor: bool) -> bool:
    """Whether the service now asks for pods of another shape than the live group has.

    With a successor or with rolls off, a cluster's extra trait may be one that the service dropped.
    """
    superseded = has_successor or not rolls
    return not has_shape_of(live, wanted) or (superseded and live.traits != wanted.traits)


def has_rolls_on(service_spec: Json) -> bool:
    """Whether a change to the service's pods starts a new cluster."""
    return bool(dig(service_spec, "upgradeStrategy", "type") != "None")


def pod_of(group: Json) -> Json:
    return (group.get("template") or {}).get("spec") or {}


def written_resources(group: Json) -> WrittenResources:
    """Returns the containers' resources as written, in a form that can be the key of a cache."""
    return tuple(
        [
            tuple(
                [
                    (kind, name, str(quantity))
                    for kind in ("requests", "limits")
                    for name, quantity in ((each.get("resources") or {}).get(kind) or {}).items()
                ]
            )
            for each in pod_of(group).get("containers") or ()
        ]
    )


def total_resources(containers: WrittenResources) -> Resources:
    totals: dict[tuple[str, str], float] = {}
    for written in containers:
        amounts = {(kind, name): amount(quantity) for kind, name, quantity in written}
        for (_, name), value in list(amounts.items()):
            amounts.setdefault(("requests", name), value)  # as in a pod, a limit stands in
        for key, value in amounts.items():
            totals[key] = totals.get(key, 0) + value
    return frozenset((key, round(value, 3)) for key, value in totals.items() if value)


def traits_of(group: Json) -> frozenset[str]:
    """Returns a group's resource claims, what it offers to Ray and where it may run."""
    pod, start = pod_of(group), group.get("rayStartParams") or {}
    found = [
        (f"{where}.{key}", part[key])
        for where, part, keys in (
            ("start", start, START_TRAITS),
            ("group", group, GROUP_TRAITS),
            ("pod", pod, POD_TRAITS),
        )
        for key in keys
        if key in part
    ]
    claims = (each.get("resources") or {} for each in pod.get("containers") or ())
    found.append(("claims", [each["claims"] for each in claims if each.get("claims")]))
    return frozenset(leaf for path, value in found for leaf in _leaves(path, value))


def _leaves(path: str, value: object) -> Iterator[str]:
    """Yields `path=value` for each scalar but empty ones, which the operator drops from a copy."""
    if isinstance(value, (dict, list)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{path}.{key}", inner)
    elif value or path.startswith("pod.nodeSelector"):
        yield f"{path}={value}"
