"""The part of a cluster spec that a RayService and a RayCluster both have, as domain values."""

import functools
import math
import re
from collections.abc import Iterator
from sys import intern

from reconciler.kube.quantities import amount
from reconciler.kube.resources import Json
from reconciler.model.counts import CRD_DEFAULTS, FIELDS, Counts
from reconciler.model.snapshot import Compute, Group, Layout, Resources, Toleration

_GPU_RESOURCE = re.compile(r"gpu$|^nvidia\.com/mig-")  # as KubeRay counts them
# Counted as GPUs in costs, though Ray's own GPU resource does not include them.
_OTHER_ACCELERATOR = re.compile(r"google\.com/tpu|aws\.amazon\.com/neuron(core|device)?")
_Written = tuple[tuple[str, str, str], ...]  # `requests` or `limits`, a resource, a quantity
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


def decode_layout(spec: Json) -> Layout:
    head = spec.get("headGroupSpec") or {}
    return Layout(
        groups=tuple(map(_group, spec.get("workerGroupSpecs") or ())),
        autoscaling=bool(spec.get("enableInTreeAutoscaling")),
        head_tolerations=_tolerations(_pod(head)),
        head_offer=_sizes(head)[2],
        head_image=_image(head),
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
        tolerations=_tolerations(_pod(raw)),
        unset=tuple([key for key in (*FIELDS, "scaleStrategy") if key not in raw]),
        resources=resources,
        offer=offer,
        to_delete=tuple(names) if isinstance(names, list) else None,
        image=_image(raw),
        traits=_traits(raw),
    )


def _traits(group: Json) -> frozenset[str]:
    pod, start = _pod(group), group.get("rayStartParams") or {}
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
    return _one_copy(frozenset(leaf for path, value in found for leaf in _leaves(path, value)))


def _leaves(path: str, value: object) -> Iterator[str]:
    """Without empty values, because the operator drops those when it copies a spec."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{path}.{key}", inner)
    elif value or path.startswith("pod.nodeSelector"):
        yield f"{path}={value}"


@functools.lru_cache(maxsize=1024)
def _one_copy(traits: frozenset[str]) -> frozenset[str]:
    return traits


def _pod(group: Json) -> Json:
    return (group.get("template") or {}).get("spec") or {}


def _image(group: Json) -> str:
    """Admission may give a cluster sidecars, a mirror's host or a digest that its service lacks."""
    ray = (_pod(group).get("containers") or [{}])[0]
    return intern(str(ray.get("image") or "").rpartition("/")[2].partition("@")[0])


def _sizes(group: Json) -> tuple[Resources, float, Compute]:
    containers = tuple(
        [
            tuple(
                [
                    (kind, name, str(quantity))
                    for kind in ("requests", "limits")
                    for name, quantity in ((each.get("resources") or {}).get(kind) or {}).items()
                ]
            )
            for each in _pod(group).get("containers") or ()
        ]
    )
    start = (group.get("rayStartParams") or {}) | (group.get("resources") or {})
    cpus, gpus = start.get("CPU", start.get("num-cpus")), start.get("GPU", start.get("num-gpus"))
    return _measure(containers, cpus, gpus)


@functools.lru_cache(maxsize=1024)  # a fleet has few kinds of pod, and they can share these values
def _measure(
    containers: tuple[_Written, ...], cpus: str | None, gpus: str | None
) -> tuple[Resources, float, Compute]:
    """The pod's resources, its GPUs, and what it offers to Ray."""
    totals: dict[tuple[str, str], float] = {}
    most: list[dict[str, float]] = []
    for written in containers:
        amounts = {(kind, name): amount(quantity) for kind, name, quantity in written}
        most.append({name: value for (_, name), value in amounts.items()})  # limits come last
        for name, value in most[-1].items():  # as in a pod, a limit stands in for a request
            amounts.setdefault(("requests", name), value)
        for key, value in amounts.items():
            totals[key] = totals.get(key, 0) + value
    gpus_of = [sum(n for name, n in each.items() if _GPU_RESOURCE.search(name)) for each in most]
    # With no number of CPUs at all, Ray takes all that its node has.
    ray_cpus = math.ceil(most[0]["cpu"]) if most and "cpu" in most[0] else math.inf
    offer = Compute(
        ray_cpus if cpus is None else amount(str(cpus)),
        sum(gpus_of[:1]) if gpus is None else amount(str(gpus)),
    )
    resources = frozenset((key, round(value, 3)) for key, value in totals.items() if value)
    others = sum(
        n for each in most for name, n in each.items() if _OTHER_ACCELERATOR.fullmatch(name)
    )
    # GPUs that come by a claim show only in what Ray is told.
    return resources, (sum(gpus_of) + others) or offer.gpus, offer


def _tolerations(pod: Json) -> tuple[Toleration, ...]:
    """With defaults filled in, because the operator drops empty values when it copies them."""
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
