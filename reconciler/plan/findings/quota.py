"""Warns of growth that a namespace's ResourceQuota has no room for."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from reconciler.base.text import printable
from reconciler.model.layout import Group
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.snapshot import Key
from reconciler.plan.rollout import new_workers

Growth = list[tuple[Group, int]]  # pods gained, or lost if negative

_IN_BYTES = ("memory", "storage", "hugepages")


class QuotaLine(NamedTuple):
    quota: str
    resource: str
    hard: float
    used: float


def growth_of(outcome: ServiceOutcome) -> Growth:
    """Counts the pods that each group gains or loses."""
    # Growth counts in full, up to the wanted counts. A shrink counts only up to its target.
    if not outcome.plan.service.opted_in:
        return []
    drifted = (group for plan in outcome.plan.clusters for group in plan.groups if group.drift)
    changes = [
        (g.live, max(0, g.observed.pods_gained(g.wanted)) or g.observed.pods_gained(g.target))
        for g in drifted
    ]
    return [*changes, *new_workers(outcome.plan)]


def excesses(growth: Mapping[Key, Growth], lines: Iterable[QuotaLine]) -> Iterator[tuple[Key, str]]:
    """Warns each growing service if its namespace's total growth exceeds a quota."""
    for line in lines:
        needs = {
            key: sum(pods * _per_pod(group, line.resource) for group, pods in changes)
            for key, changes in growth.items()
        }
        total, left = round(sum(needs.values()), 3), round(line.hard - line.used, 3)
        for key, need in needs.items():
            if need > 0 and total > max(0, left):
                yield key, _warning(line, total, shared=round(need, 3) != total)


def _warning(line: QuotaLine, total: float, *, shared: bool) -> str:
    amounts = (total, max(0, line.hard - line.used), line.hard)
    wanted, free, hard = (_amount(number, line.resource) for number in amounts)
    others = " with the namespace's other services" if shared else ""
    return (
        f"The new workers need {wanted} more {printable(line.resource)}{others}, but ResourceQuota "
        f"{line.quota} has {free} of {hard} left. Raise it, or KubeRay cannot create them all."
    )


def _per_pod(group: Group, resource: str) -> float:
    if resource in {"pods", "count/pods"}:
        return 1
    kind, _, name = resource.partition(".")
    key = (kind, name) if kind in {"requests", "limits"} else ("requests", resource)
    return dict(group.resources).get(key, 0)


def _amount(number: float, resource: str) -> str:
    in_bytes = any(word in resource for word in _IN_BYTES)
    return f"{round(number / 2**30, 2):g}Gi" if in_bytes else f"{number:g}"
