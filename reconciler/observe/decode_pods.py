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
# The status stays so until every container has started: past a postStart hook, or a sidecar's pull.
_BEING_STARTED = ("ContainerCreating", "PodInitializing")


def decode_worker(raw: Json) -> tuple[Key, Worker]:
    """With the key of its cluster."""
    meta, status = raw["metadata"], raw.get("status") or {}
    labels, deleted = meta["labels"], meta.get("deletionTimestamp")
    holding = [each["type"] for each in status.get("conditions") or () if each["status"] == "True"]
    ray = _ray_state(raw["spec"]["containers"][0]["name"], status)
    started = ray and ray.get("running", {}).get("startedAt")
    waiting = ray and ray.get("waiting", {}).get("reason")
    return Key(intern(meta["namespace"]), labels.get(CLUSTER_LABEL, "")), Worker(
        name=meta["name"],
        group=intern(labels.get("ray.io/group", "")),
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        phase=_phase(status.get("phase"), ray),
        ready="Ready" in holding,
        gone_by=datetime.fromisoformat(deleted) if deleted else None,
        replica=next(filter(None, map(labels.get, _REPLICA_LABELS)), None),
        gang=_POD_GROUP_LABEL in labels,
        started=datetime.fromisoformat(started) if started else None,
        starting=waiting in _BEING_STARTED and "Initialized" in holding,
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
