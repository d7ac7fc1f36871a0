"""When a cluster must be left as it is, or may change only in part."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

from reconciler.rules.base import Json, dig
from reconciler.rules.counts import Counts

KUBERAY = "ray.io/kuberay-operator"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

C = TypeVar("C", bound=Counts)


class Controlled(Protocol):
    """A RayService or a RayCluster, with the fields by which something else may control it."""

    @property
    def suspended(self) -> bool: ...
    @property
    def queue(self) -> str | None: ...
    @property
    def other_manager(self) -> str | None: ...


class Controls(NamedTuple):
    suspended: bool
    queue: str | None
    other_manager: str | None


def controls_of(raw: Json) -> Controls:
    spec, labels = raw.get("spec") or {}, raw["metadata"].get("labels") or {}
    manager = spec.get("managedBy")
    return Controls(
        bool(spec.get("suspend")), labels.get(QUEUE_LABEL), None if manager == KUBERAY else manager
    )


def standstill_reasons(
    service: Controlled, cluster: Controlled, *, observing: bool, mode: str | None, paused: bool
) -> Iterator[str]:
    """The names of the holds that stop a whole cluster.

    `observing` comes from the policy, and `mode` and `paused` from the service's annotations.
    """
    if observing or mode == "observe":
        yield "observe"
    if paused:
        yield "paused"
    if service.suspended or cluster.suspended:
        yield "suspended"
    if (service.queue is not None or cluster.queue is not None) and mode != "enforce":
        yield "kueue"
    if service.other_manager or cluster.other_manager:
        yield "managed-elsewhere"


def upgrades_incrementally(service_spec: Json) -> bool:
    return bool(dig(service_spec, "upgradeStrategy", "type") == "NewClusterWithIncrementalUpgrade")


def only_a_higher_maximum(live: C, target: C) -> C:
    """Returns `live` with only a higher maximum applied, as an incremental upgrade requires."""
    raised = target.maximum > live.maximum and target.maximum >= live.minimum
    return replace(live, maximum=target.maximum) if raised else live


def moves_bounds(live: Counts, target: Counts) -> bool:
    """Whether a bound changes, for which KubeRay before 1.2 recreates a pending cluster."""
    return (live.minimum, live.maximum) != (target.minimum, target.maximum)
