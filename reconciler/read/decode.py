"""API objects as domain values, keeping only what decisions need."""

import functools
import re
from dataclasses import replace
from datetime import datetime
from sys import intern
from typing import Any

from reconciler.kube.api import Json
from reconciler.kube.quantities import amount
from reconciler.model.counts import CRD_DEFAULTS, FIELDS, Counts
from reconciler.model.desired import Spec
from reconciler.model.snapshot import Cluster, Group, Key, Layout, Role, Service, Toleration, Writer
from reconciler.spec.annotations import read_settings
from reconciler.spec.configmap import read_configmap

KUBERAY = "ray.io/kuberay-operator"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
VERSION_ANNOTATION = "ray.io/kuberay-version"
_DEFAULT_DELETION_DELAY = 60
_GPU_RESOURCE = re.compile(r"gpu$|^nvidia\.com/mig-")  # as KubeRay counts them
_OPTIONAL_KEYS = frozenset(
    ["labels", "annotations", "enableInTreeAutoscaling", "suspend", "managedBy"]
)


def decode_service(raw: Json) -> Service:
    meta, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
    labels = meta.get("labels") or {}
    names: dict[str, Role] = {}
    for role in Role:
        if name := _dig(status, f"{role}ServiceStatus", "rayClusterName"):
            names.setdefault(name, role)
    upgrade = [c for c in status.get("conditions") or () if c.get("type") == "UpgradeInProgress"]
    switched = upgrade[0].get("lastTransitionTime") if upgrade else status.get("lastUpdateTime")
    return Service(
        key=decode_key(raw),
        uid=meta["uid"],
        settings=read_settings(meta["name"], meta.get("annotations") or {}, labels),
        layout=_layout(spec.get("rayClusterConfig") or {}),
        named=tuple((role, name) for name, role in names.items()),
        deleting="deletionTimestamp" in meta,
        suspended=bool(spec.get("suspend")),
        queue=labels.get(QUEUE_LABEL),
        other_manager=_other_manager(spec),
        incremental=_dig(spec, "upgradeStrategy", "type") == "NewClusterWithIncrementalUpgrade",
        deletion_delay=spec.get("rayClusterDeletionDelaySeconds", _DEFAULT_DELETION_DELAY),
        last_switch=_time(switched),
        revision=meta["resourceVersion"],
    )


def decode_cluster(raw: Json) -> Cluster:
    meta, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status")
    labels = meta.get("labels") or {}
    return Cluster(
        key=decode_key(raw),
        uid=meta["uid"],
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        layout=_layout(spec),
        owner_uids=tuple(owner["uid"] for owner in meta.get("ownerReferences") or ()),
        labelled_service=labels.get("ray.io/originated-from-cr-name", labels.get("ray.io/service")),
        deleting="deletionTimestamp" in meta,
        suspended=bool(spec.get("suspend")),
        queue=labels.get(QUEUE_LABEL),
        other_manager=_other_manager(spec),
        operator_version=_dig(meta, "annotations", VERSION_ANNOTATION),
        available_workers=status.get("availableWorkerReplicas", 0) if status else None,
        last_writer=_last_writer(meta),
        unset=_shared(_OPTIONAL_KEYS.difference(meta, spec)),
    )


def decode_configmap(raw: Json) -> Spec:
    key, revision = decode_revision(raw)
    spec = read_configmap(str(key), raw.get("data") or {}, raw.get("binaryData") or {})
    return replace(spec, revision=revision)


def configmap_size(raw: Json) -> int:
    return sum(len(text) for part in ("data", "binaryData") for text in raw.get(part, {}).values())


def decode_key(raw: Json) -> Key:
    return Key(intern(raw["metadata"]["namespace"]), raw["metadata"]["name"])


def decode_revision(raw: Json) -> tuple[Key, str]:
    return decode_key(raw), raw["metadata"]["resourceVersion"]


@functools.cache
def _shared(keys: frozenset[str]) -> frozenset[str]:
    """One copy of each set, since most clusters have the same."""
    return keys


def _layout(spec: Json) -> Layout:
    return Layout(
        groups=tuple(map(_group, spec.get("workerGroupSpecs") or ())),
        autoscaling=bool(spec.get("enableInTreeAutoscaling")),
        head_tolerations=_tolerations(_dig(spec, "headGroupSpec", "template", "spec") or {}),
    )


def _group(raw: Json) -> Group:
    pod = _dig(raw, "template", "spec") or {}
    return Group(
        name=intern(raw.get("groupName", "")),
        counts=Counts(*(raw.get(field, CRD_DEFAULTS[field]) for field in FIELDS)),
        hosts=raw.get("numOfHosts"),
        suspend=raw.get("suspend"),
        gpus_per_pod=sum(map(_gpus, pod.get("containers") or ())),
        tolerations=_tolerations(pod),
        unset=tuple(field for field in FIELDS if field not in raw),
    )


def _gpus(container: Json) -> float:
    resources = container.get("resources") or {}
    amounts = (resources.get("requests") or {}) | (resources.get("limits") or {})
    return sum(amount(str(each)) for name, each in amounts.items() if _GPU_RESOURCE.search(name))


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


def _other_manager(spec: Json) -> str | None:
    manager: str | None = spec.get("managedBy")
    return None if manager == KUBERAY else manager


def _last_writer(meta: Json) -> Writer | None:
    """The list of groups is atomic, so whoever changed it last owns it."""
    owners = [
        entry
        for entry in meta.get("managedFields") or ()
        if _dig(entry, "fieldsV1", "f:spec", "f:workerGroupSpecs") is not None
    ]
    if not owners:
        return None
    last = max(owners, key=lambda entry: entry.get("time") or "")
    return Writer(intern(last.get("manager") or "unknown"), _time(last.get("time")))


def _time(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text.upper()) if text else None
    except ValueError:
        return None


def _dig(raw: Any, *path: str) -> Any:  # noqa: ANN401 - JSON
    for key in path:
        if not isinstance(raw, dict):
            return None
        raw = raw.get(key)
    return raw
