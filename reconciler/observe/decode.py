"""API objects as domain values, keeping only what decisions need."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from sys import intern
from typing import Never

from reconciler.base.text import quote, shorten
from reconciler.model.desired import Spec
from reconciler.model.policy import Installation
from reconciler.model.snapshot import Application, Cluster, Key, Role, Service, UnreadyHead, Writer
from reconciler.observe.decode_condition import decode_condition
from reconciler.observe.decode_layout import decode_layout
from reconciler.observe.protection import why_unprotected
from reconciler.rules import holds
from reconciler.rules.annotations import (
    CLUSTER_LIMITS,
    COPIED_GROUPS,
    COUNTS_FROM,
    ENABLED,
    KUBERAY_VERSION,
    OWED,
    PATCHED,
    RELEASED,
    past_their_limits,
)
from reconciler.rules.base import Json, condition, dig
from reconciler.rules.creation import failure_of, last_write
from reconciler.rules.shape import has_rolls_on, pod_of
from reconciler.rules.times import read_status_time
from reconciler.spec.annotations import read_settings
from reconciler.spec.configmap import read_configmap
from reconciler.spec.owed import read_owed, read_replacements
from reconciler.spec.patched import read_patched
from reconciler.spec.serve import lacks_serve_port

SERVICE_LABELS = ("ray.io/originated-from-cr-name", "ray.io/service")  # the latter in KubeRay 1.0
_DEFAULT_DELETION_DELAY = 60
_INVALID, _TIMED_OUT = "ValidationFailed", "InitializingTimeout"  # reasons of `Ready`
_LONGEST_SERVE_MESSAGE = 300
_LONGEST_SERVE_CONFIG = 32 * 1024  # it is kept for every service, and only a warning rests on it
_NOTHING_OWED: Mapping[str, Never] = {}  # shared, since a fleet has many clusters
_OPTIONAL_KEYS = frozenset(
    ["labels", "annotations", "enableInTreeAutoscaling", "suspend", "managedBy"]
)


def decode_service(raw: Json, installations: tuple[Installation, ...] = ()) -> Service:
    meta, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
    labels = meta.get("labels") or {}
    suspended, queue, other_manager = holds.controls_of(raw)
    names: dict[str, Role] = {}
    for role in Role:
        if name := dig(status, f"{role}ServiceStatus", "rayClusterName"):
            names.setdefault(name, role)
    serve_config = spec.get("serveConfigV2") or ""
    upgrade = condition(status, "UpgradeInProgress")
    switched = upgrade.get("lastTransitionTime") if upgrade else status.get("lastUpdateTime")
    ready, deleting = condition(status, "Ready"), "deletionTimestamp" in meta
    unready = ready if ready.get("status") == "False" else {}
    layout = decode_layout(spec.get("rayClusterConfig") or {})
    return Service(
        key=decode_key(raw),
        uid=meta["uid"],
        settings=read_settings(meta["name"], meta.get("annotations") or {}, labels),
        layout=layout,
        unprotected=why_unprotected(spec, layout),
        named=tuple((role, name) for name, role in names.items()),
        deleting=deleting,
        finalizers=tuple(meta.get("finalizers") or ()) if deleting else (),
        suspended=suspended,
        queue=queue,
        other_manager=other_manager,
        incremental=holds.upgrades_incrementally(spec),
        rolls=has_rolls_on(spec),
        refusal=_reason_and_message(unready) if _is_refusal(unready, status) else "",
        unready=_reason_and_message(unready),
        has_served=_has_served(ready, has_active=Role.ACTIVE in names.values()),
        applications=(*_not_running(status, Role.ACTIVE), *_not_running(status, Role.PENDING)),
        lacks_serve_port=_lacks_serve_port(spec),
        serve_config=serve_config if len(serve_config) <= _LONGEST_SERVE_CONFIG else "",
        deletion_delay=spec.get("rayClusterDeletionDelaySeconds", _DEFAULT_DELETION_DELAY),
        last_switch=read_status_time(switched),
        revision=meta["resourceVersion"],
        enabled_label=labels.get(ENABLED),
        generation=meta.get("generation", 1),
        taken_generation=None if other_manager else status.get("observedGeneration"),
        tracks_generation=_tracks_generation(status),
        status_time=read_status_time(status.get("lastUpdateTime")),
        serve_trouble=_serve_trouble(status, has_applications="import_path" in serve_config),
        has_conditions=bool(status.get("conditions")),
        published=decode_condition(status),
        installations=installations,
    )


def decode_cluster(raw: Json) -> Cluster:
    meta, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status")
    suspended, queue, other_manager = holds.controls_of(raw)
    notes = meta.get("annotations") or {}
    if too_long := past_their_limits(notes, CLUSTER_LIMITS):
        notes = {key: text for key, text in notes.items() if key not in too_long}
    copied, owed = notes.get(COPIED_GROUPS), notes.get(OWED)
    return Cluster(
        key=decode_key(raw),
        uid=meta["uid"],
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        layout=decode_layout(spec),
        generation=meta["generation"],
        revision=meta.get("resourceVersion", ""),
        owner_uids=tuple(owner["uid"] for owner in meta.get("ownerReferences") or ()),
        labelled_service=labelled_service(meta),
        deleting="deletionTimestamp" in meta,
        suspended=suspended,
        queue=queue,
        other_manager=other_manager,
        operator_version=notes.get(KUBERAY_VERSION),
        counts_from=notes.get(COUNTS_FROM),
        copied_groups=tuple(copied.split(",")) if copied else (),
        available_workers=status.get("availableWorkerReplicas", 0) if status else None,
        failure=failure_of(status or {}),
        reports_failures=bool(dig(status, "conditions")),
        status_time=read_status_time(dig(status, "lastUpdateTime")),
        owed=read_owed(owed) if owed else _NOTHING_OWED,
        replacements=read_replacements(owed) if owed else _NOTHING_OWED,
        owed_text=owed,
        patched=read_patched(notes[PATCHED]) if PATCHED in notes else None,
        released=notes.get(RELEASED, ""),
        too_long=tuple(too_long.items()),
        unready_head=_unready_head(status or {}),
        last_writer=_last_writer(meta),
        unset=_interned(_OPTIONAL_KEYS.difference(meta, spec)),
    )


def labelled_service(meta: Json) -> str | None:
    """The name of the service that a cluster's labels say it came from."""
    labels = meta.get("labels") or {}
    return next(filter(None, map(labels.get, SERVICE_LABELS)), None)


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
def _interned(keys: frozenset[str]) -> frozenset[str]:
    """Returns one shared copy of each set, to save memory: most clusters have the same one."""
    return keys


def _reason_and_message(found: Json) -> str:
    """A condition's reason and message."""
    return ": ".join(filter(None, (found.get("reason"), found.get("message")))) if found else ""


def _is_refusal(unready: Json, status: Json) -> bool:
    """Whether the `Ready` condition says that KubeRay refuses the current spec.

    KubeRay takes up a corrected spec, but leaves the condition until the service serves.
    """
    if unready.get("reason") == _INVALID:
        return bool(unready.get("observedGeneration", 0) >= status.get("observedGeneration", 0))
    return unready.get("reason") == _TIMED_OUT


def _has_served(ready: Json, *, has_active: bool) -> bool:
    """Whether the service has ever served. Before 1.3, the only sign is an active cluster."""
    reason = ready.get("reason")
    return reason == "ZeroServeEndpoints" or (has_active and reason != "Initializing")


def _lacks_serve_port(spec: Json) -> bool:
    containers = pod_of(dig(spec, "rayClusterConfig", "headGroupSpec") or {}).get("containers")
    ports = (containers[0].get("ports") if containers else None) or ()
    names = [str(dig(port, "name") or "") for port in ports] if isinstance(ports, list) else []
    return lacks_serve_port(names, has_own_service="serveService" in spec)


def _unready_head(status: Json) -> UnreadyHead | None:
    head = condition(status, "HeadPodReady")
    if head.get("status") != "False":
        return None
    since = read_status_time(head.get("lastTransitionTime"))
    return UnreadyHead(head.get("reason", ""), head.get("message", ""), since)


def _applications(status: Json, role: Role) -> Json:
    return dig(status, f"{role}ServiceStatus", "applicationStatuses") or {}


def _not_running(status: Json, role: Role) -> list[Application]:
    return [
        Application(role, name, its.get("status") or "unknown", _serve_message(its))
        for name, its in _applications(status, role).items()
        if its.get("status") != "RUNNING"
    ]


def _serve_message(application: Json) -> str:
    return shorten(" ".join((application.get("message") or "").split()), _LONGEST_SERVE_MESSAGE)


def _tracks_generation(status: Json) -> bool:
    """Whether the status's `observedGeneration` keeps up with the spec.

    KubeRay writes a status for a changed condition, but not for a new `observedGeneration` alone.
    From 1.3, `UpgradeInProgress` carries the generation once a cluster is active. At any other time
    the number may stay behind for good.
    """
    active = dig(status, "activeServiceStatus", "rayClusterName")
    return bool(active and condition(status, "UpgradeInProgress"))


def _serve_trouble(status: Json, *, has_applications: bool) -> str:
    """Says what is wrong with Serve on the pending cluster, or else on the active one."""
    role = Role.PENDING if _applications(status, Role.PENDING) else Role.ACTIVE
    for _, name, state, said in _not_running(status, role):
        return f"application {quote(name)} is {state}{said and f' ({said})'}"
    applications = _applications(status, role)
    if has_applications and not applications:
        return "no application runs yet"
    ready = condition(status, "Ready")
    if applications and ready.get("status") == "False":
        return f"the service is not Ready ({ready.get('reason')})"
    if applications and (state := status.get("serviceStatus") or "Running") != "Running":
        return f"the service is {quote(state)}"  # before 1.3, the only sign of a refused config
    return ""


def _last_writer(meta: Json) -> Writer | None:
    if (last := last_write(meta)) is None:
        return None
    return Writer(intern(last.get("manager") or "unknown"), read_status_time(last.get("time")))
