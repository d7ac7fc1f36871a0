"""The state of a worker's pod."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from sys import intern

from reconciler.rules.base import SLOTS, Json, condition, dig
from reconciler.rules.times import read_stamp

KIND_LABEL = "ray.io/node-type"
WORKER_PODS, HEAD_PODS = f"{KIND_LABEL}=worker", f"{KIND_LABEL}=head"
CLUSTER_LABEL = "ray.io/cluster"
GROUP_LABEL = "ray.io/group"
HEAD_GROUP = "headgroup"  # that label's value on a head
# KubeRay's own from 1.5, and that of GKE's webhook for TPU slices.
_REPLICA_LABELS = ("ray.io/worker-group-replica-name", "replicaIndex")
_POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"  # scheduler-plugins; Volcano's are resized
# The status stays so until every container has started: past a postStart hook, or a sidecar's pull.
_BEING_STARTED = ("ContainerCreating", "PodInitializing")
_SOON = timedelta(minutes=1)


class Phase(Enum):
    PENDING = auto()
    CRASHING = auto()  # Kubernetes calls it Running, but its Ray keeps stopping
    RUNNING = auto()
    ENDED = auto()


@dataclass(frozen=True, **SLOTS)
class Worker:
    name: str
    group: str  # empty if its label was removed: it is then no worker of any group
    created: datetime
    phase: Phase = Phase.RUNNING
    ready: bool = False  # only while it has a Serve proxy, so an idle worker is not
    gone_by: datetime | None = None  # set once it is being deleted
    replica: str | None = None  # shared by the hosts of one replica, where a label says so
    gang: bool = False  # in a PodGroup that keeps its first size
    started: datetime | None = None  # when its Ray container did, if that runs
    starting: bool = False  # its containers are being started, and Ray may run before that shows
    node: str = ""  # of Kubernetes, once it is scheduled
    trouble: str = ""  # why it does not run, in the words of the scheduler or the kubelet

    @property
    def ending(self) -> bool:
        return self.gone_by is not None or self.phase is Phase.ENDED

    def lingers(self, now: datetime) -> bool:
        """Whether the pod is shutting down, and either has minutes left or is stuck."""
        is_far_off = self.gone_by is not None and abs(self.gone_by - now) > _SOON
        return is_far_off and self.phase is not Phase.ENDED

    @property
    def runs_ray(self) -> bool:
        """Whether Ray's container runs. The pod may still be Pending, for its other containers."""
        return self.phase is Phase.RUNNING or self.started is not None

    @property
    def may_run_ray(self) -> bool:
        """Whether Ray runs or may have just started. If not, the pod holds no work."""
        return self.runs_ray or self.starting


def ray_container(group: Json) -> str:
    """The name of Ray's container in the pods of a worker group, or of `headGroupSpec`.

    KubeRay takes the template's first. In a pod, a webhook may have put another in front.
    """
    containers = dig(group, "template", "spec", "containers")
    return intern(containers[0].get("name", "")) if containers else ""


def read_worker(pod: Json, ray_containers: Mapping[str, str]) -> Worker:
    """Reads a pod. `ray_containers` has the name of Ray's container for each group."""
    meta, status = pod["metadata"], pod.get("status") or {}
    labels, deleted = meta["labels"], meta.get("deletionTimestamp")
    holding = [each["type"] for each in status.get("conditions") or () if each["status"] == "True"]
    group = intern(labels.get(GROUP_LABEL, ""))
    ray = _ray_state(ray_containers.get(group), status)
    started = ray and ray.get("running", {}).get("startedAt")
    waiting = ray and ray.get("waiting", {}).get("reason")
    return Worker(
        name=meta["name"],
        group=group,
        created=read_stamp(meta["creationTimestamp"]),
        phase=_phase(status.get("phase"), ray),
        ready="Ready" in holding,
        gone_by=read_stamp(deleted) if deleted else None,
        replica=next(filter(None, map(labels.get, _REPLICA_LABELS)), None),
        gang=_POD_GROUP_LABEL in labels,
        started=read_stamp(started) if started else None,
        starting=(ray is None or waiting in _BEING_STARTED) and "Initialized" in holding,
        node=intern(pod["spec"].get("nodeName", "")),
        trouble=trouble_of(pod),
    )


def trouble_of(pod: Json) -> str:
    """Says why a pod does not run, as in `ImagePullBackOff: ...`. Empty if it runs or starts."""
    status = pod.get("status") or {}
    scheduled = condition(status, "PodScheduled")
    if scheduled.get("status") == "False":
        return _with_message(scheduled)
    for kind in ("initContainerStatuses", "containerStatuses"):
        for container in status.get(kind) or ():
            waiting = dig(container, "state", "waiting")
            if waiting and waiting.get("reason") not in _BEING_STARTED:
                # Its message only gives the delay, which keeps changing.
                crashed = waiting.get("reason") == "CrashLoopBackOff"
                if crashed and (last := dig(container, "lastState", "terminated")):
                    how = f"{last.get('reason') or 'Error'}, exit code {last.get('exitCode')}"
                    return f"CrashLoopBackOff: container {container['name']} ended with {how}"
                return _with_message(waiting)
    return ""


def _with_message(state: Json) -> str:
    return intern(": ".join(filter(None, (state.get("reason"), state.get("message")))))


def _ray_state(container: str | None, status: Json) -> Json | None:
    statuses = status.get("containerStatuses") or ()
    return next((each.get("state") for each in statuses if each["name"] == container), None)


def _phase(phase: str | None, ray: Json | None) -> Phase:
    if phase in {"Succeeded", "Failed"}:
        return Phase.ENDED
    if phase != "Running":
        return Phase.PENDING
    return Phase.RUNNING if not ray or "running" in ray else Phase.CRASHING
