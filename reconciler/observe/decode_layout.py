"""The part of a cluster spec that a RayService and a RayCluster both have, as domain values."""

import functools
import math
import re
from sys import intern

from reconciler.model.counts import CRD_DEFAULTS, FIELDS, Counts
from reconciler.model.layout import Compute, Group, Layout, Toleration
from reconciler.rules.base import Json, dig
from reconciler.rules.quantities import amount
from reconciler.rules.shape import (
    Resources,
    WrittenResources,
    pod_of,
    total_resources,
    traits_of,
    written_resources,
)
from reconciler.rules.workers import ray_container

_GPU_RESOURCE = re.compile(r"gpu$|^nvidia\.com/mig-")  # as KubeRay counts them
# KubeRay tells Ray nothing of these, but Ray finds the devices by itself.
_OTHER_GPU_RESOURCE = re.compile(r"gpu(\.shared|-count|-number)$|^gpu\.intel\.com/(i915|xe)$")
# A part of a GPU's memory or cores, which says nothing of how many GPUs the pod sees.
_PART_OF_A_GPU = re.compile(r"gpu|vcuda")
# Counted as GPUs in costs, though Ray's own GPU resource does not include them.
_OTHER_ACCELERATOR = re.compile(r"^(google\.com/tpu|aws\.amazon\.com/neuron(core|device)?)$")


def decode_layout(spec: Json) -> Layout:
    head = spec.get("headGroupSpec") or {}
    return Layout(
        groups=tuple(map(_group, spec.get("workerGroupSpecs") or ())),
        autoscaling=bool(spec.get("enableInTreeAutoscaling")),
        autoscaler_v1=_has_autoscaler_v1(spec, head),
        head_tolerations=_tolerations(pod_of(head)),
        head_offer=_sizes(head)[2],
        head_image=_image(head),
        head_container=ray_container(head),
    )


def variables_of(group: Json) -> dict[str, str | None]:
    """Gives the variables of Ray's container. One that comes from elsewhere is None."""
    listed = (pod_of(group).get("containers") or [{}])[0].get("env")
    return {
        str(dig(each, "name")): None if dig(each, "valueFrom") else str(dig(each, "value"))
        for each in (listed if isinstance(listed, list) else ())  # a manifest may hold anything
    }


def _has_autoscaler_v1(spec: Json, head: Json) -> bool:
    """Whether the spec asks for version 1. Under KubeRay, Ray's own default is version 2."""
    return bool(spec.get("enableInTreeAutoscaling")) and (
        dig(spec, "autoscalerOptions", "version") == "v1"
        or str(variables_of(head).get("RAY_enable_autoscaler_v2")).lower() in {"0", "false"}
    )


def _group(raw: Json) -> Group:
    resources, gpus, offer = _sizes(raw)
    strategy = raw.get("scaleStrategy")
    names = strategy and strategy.get("workersToDelete")
    return Group(
        name=intern(raw.get("groupName", "")),
        counts=Counts(*[raw.get(field, CRD_DEFAULTS[field]) for field in FIELDS]),
        hosts=raw.get("numOfHosts"),
        suspend=raw.get("suspend"),
        gpus_per_pod=gpus,
        tolerations=_tolerations(pod_of(raw)),
        unset=tuple([key for key in (*FIELDS, "scaleStrategy") if key not in raw]),
        resources=resources,
        offer=offer,
        to_delete=tuple(names) if isinstance(names, list) else None,
        image=_image(raw),
        ray_container=ray_container(raw),
        traits=_interned(traits_of(raw)),
    )


@functools.lru_cache(maxsize=1024)
def _interned(traits: frozenset[str]) -> frozenset[str]:
    return traits


def _image(group: Json) -> str:
    """Returns the name and tag of Ray's image, without its registry or digest.

    Admission may give a cluster sidecars, a mirror's host or a digest that its service lacks.
    """
    ray = (pod_of(group).get("containers") or [{}])[0]
    return intern(str(ray.get("image") or "").rpartition("/")[2].partition("@")[0])


def _sizes(group: Json) -> tuple[Resources, float, Compute]:
    start = group.get("rayStartParams") or {}
    cpus, gpus = start.get("num-cpus"), start.get("num-gpus")
    for name, quantity in (group.get("resources") or {}).items():  # KubeRay ignores their case
        if name.lower() == "cpu":
            cpus = math.ceil(amount(str(quantity)))
        elif _GPU_RESOURCE.search(name.lower()):
            gpus = math.ceil(amount(str(quantity)))
    claims = len(pod_of(group).get("resourceClaims") or ())
    return _measure(written_resources(group), cpus, gpus, claims)


@functools.lru_cache(maxsize=1024)  # a fleet has few kinds of pod, and they can share these values
def _measure(
    containers: WrittenResources, cpus: str | int | None, gpus: str | int | None, claims: int
) -> tuple[Resources, float, Compute]:
    """The pod's resources, its GPUs, and what it offers to Ray."""
    # Limits come last, so they win.
    most = [{name: amount(quantity) for _, name, quantity in written} for written in containers]

    def count(pattern: re.Pattern[str], among: list[dict[str, float]]) -> float:
        return sum(n for each in among for name, n in each.items() if pattern.search(name))

    def whole_gpus(among: list[dict[str, float]]) -> float:
        return count(_GPU_RESOURCE, among) or count(_OTHER_GPU_RESOURCE, among)

    # A claim's size is in an object that raydrift may not read. It has at least one device.
    at_least = claims or min(1, count(_PART_OF_A_GPU, most))
    # With no number at all, Ray takes all that it finds.
    found_cpus = math.ceil(most[0]["cpu"]) if most and "cpu" in most[0] else math.inf
    found_gpus = whole_gpus(most[:1]) or (math.inf if at_least and not whole_gpus(most) else 0)
    told = None if gpus is None else amount(str(gpus))
    offer = Compute(
        found_cpus if cpus is None else amount(str(cpus)), found_gpus if told is None else told
    )
    asked = whole_gpus(most) + count(_OTHER_ACCELERATOR, most)
    return total_resources(containers), asked or (at_least if told is None else told), offer


def _tolerations(pod: Json) -> tuple[Toleration, ...]:
    """Decodes tolerations with defaults filled in, since the operator drops empty values."""
    return tuple(
        (
            intern(each.get("key") or ""),
            intern(each.get("operator") or "Equal"),
            intern(each.get("value") or ""),
            intern(each.get("effect") or ""),
            each.get("tolerationSeconds"),
        )
        for each in pod.get("tolerations") or ()
    )
