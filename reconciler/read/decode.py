"""API objects as domain values, keeping only what decisions need."""

import re
from dataclasses import replace
from datetime import datetime
from sys import intern
from typing import Any

from reconciler.kube.api import Json
from reconciler.model.counts import CRD_DEFAULTS, FIELDS, Counts
from reconciler.model.desired import Spec
from reconciler.model.snapshot import Cluster, Group, Key, Layout, Role, Service, Toleration, Writer
from reconciler.spec.annotations import read_settings
from reconciler.spec.configmap import read_configmap

_KUBERAY = "ray.io/kuberay-operator"
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_VERSION_ANNOTATION = "ray.io/kuberay-version"
_DEFAULT_DELETION_DELAY = 60
_GPU_RESOURCE = re.compile(r"gpu$|^nvidia\.com/mig-")  # as KubeRay counts them
_SCALES = {"": 1, "m": 1e-3, "k": 1e3}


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
        key=_key(meta),
        uid=meta["uid"],
        settings=read_settings(meta["name"], meta.get("annotations") or {}, labels),
        layout=_layout(spec.get("rayClusterConfig") or {}),
        named=tuple((role, name) for name, role in names.items()),
        deleting="deletionTimestamp" in meta,
        suspended=bool(spec.get("suspend")),
        queue=labels.get(_QUEUE_LABEL),
        other_manager=_other_manager(spec),
        incremental=_dig(spec, "upgradeStrategy", "type") == "NewClusterWithIncrementalUpgrade",
        deletion_delay=spec.get("rayClusterDeletionDelaySeconds", _DEFAULT_DELETION_DELAY),
        last_switch=_time(switched),
    )


def decode_cluster(raw: Json) -> Cluster:
    meta, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status")
    labels = meta.get("labels") or {}
    guarded = {
        "/metadata/uid": meta["uid"],
        "/metadata/deletionTimestamp": meta.get("deletionTimestamp"),
        "/spec/enableInTreeAutoscaling": spec.get("enableInTreeAutoscaling"),
        "/spec/suspend": spec.get("suspend"),
        "/spec/managedBy": spec.get("managedBy"),
    }
    guarded.update(_entry_guard(meta, "labels", _QUEUE_LABEL))
    guarded.update(_entry_guard(meta, "annotations", _VERSION_ANNOTATION))
    return Cluster(
        key=_key(meta),
        uid=meta["uid"],
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        layout=_layout(spec),
        owner_uids=tuple(owner["uid"] for owner in meta.get("ownerReferences") or ()),
        labelled_service=labels.get("ray.io/originated-from-cr-name", labels.get("ray.io/service")),
        deleting="deletionTimestamp" in meta,
        suspended=bool(spec.get("suspend")),
        queue=labels.get(_QUEUE_LABEL),
        other_manager=_other_manager(spec),
        operator_version=_dig(meta, "annotations", _VERSION_ANNOTATION),
        available_workers=status.get("availableWorkerReplicas", 0) if status else None,
        last_writer=_last_writer(meta),
        guards=tuple(guarded.items()),
    )


def decode_configmap(raw: Json) -> tuple[Key, Spec]:
    key = _key(raw["metadata"])
    spec = read_configmap(str(key), raw.get("data") or {}, raw.get("binaryData") or {})
    return key, replace(spec, revision=raw["metadata"]["resourceVersion"])


def _entry_guard(meta: Json, section: str, key: str) -> dict[str, str | None]:
    """A JSON Patch cannot test for an absent key inside a map that is itself absent."""
    if section not in meta:
        return {intern(f"/metadata/{section}"): None}
    return {intern(f"/metadata/{section}/{key.replace('/', '~1')}"): meta[section].get(key)}


def _key(meta: Json) -> Key:
    return Key(intern(meta["namespace"]), meta["name"])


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
    total = 0.0
    for name, amount in amounts.items():
        if _GPU_RESOURCE.search(name) and (m := re.fullmatch(r"(\d+\.?\d*)([mk]?)", str(amount))):
            total += float(m[1]) * _SCALES[m[2]]
    return total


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
    return None if manager == _KUBERAY else manager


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
