"""Pods as workers, keeping only what decisions need."""

from datetime import datetime
from sys import intern

from reconciler.kube.resources import Json
from reconciler.model.snapshot import Key
from reconciler.model.workers import Phase, Worker

WORKER_PODS = "ray.io/node-type=worker"
CLUSTER_LABEL = "ray.io/cluster"
# KubeRay's own from 1.5, and that of GKE's webhook for TPU slices.
_REPLICA_LABELS = ("ray.io/worker-group-replica-name", "replicaIndex")
_POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"  # scheduler-plugins; Volcano's are resized


def decode_worker(raw: Json) -> tuple[Key, Worker]:
    """With the key of its cluster."""
    meta, status = raw["metadata"], raw.get("status") or {}
    labels, deleted = meta["labels"], meta.get("deletionTimestamp")
    conditions = status.get("conditions") or ()
    ray = _ray_state(raw["spec"]["containers"][0]["name"], status)
    started = ray and ray.get("running", {}).get("startedAt")
    return Key(intern(meta["namespace"]), labels.get(CLUSTER_LABEL, "")), Worker(
        name=meta["name"],
        group=intern(labels.get("ray.io/group", "")),
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        phase=_phase(status.get("phase"), ray),
        ready=any(each["type"] == "Ready" and each["status"] == "True" for each in conditions),
        gone_by=datetime.fromisoformat(deleted) if deleted else None,
        replica=next(filter(None, map(labels.get, _REPLICA_LABELS)), None),
        gang=_POD_GROUP_LABEL in labels,
        started=datetime.fromisoformat(started) if started else None,
    )


def _ray_state(container: str, status: Json) -> Json | None:
    statuses = status.get("containerStatuses") or ()
    return next((each.get("state", {}) for each in statuses if each["name"] == container), None)


def _phase(phase: str | None, ray: Json | None) -> Phase:
    if phase in {"Succeeded", "Failed"}:
        return Phase.ENDED
    if phase != "Running":
        return Phase.PENDING
    return Phase.RUNNING if ray is None or "running" in ray else Phase.CRASHING
