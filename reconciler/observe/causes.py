"""What a wait must learn beyond a snapshot: whether KubeRay is behind, and why."""

import re
from datetime import datetime

from reconciler.kube.api import Api
from reconciler.kube.resources import CLUSTERS, EVENTS, PODS, SERVICES, Json
from reconciler.model.snapshot import Cluster, Service
from reconciler.observe.kuberay.hashing import HASH_ANNOTATION, digest, hashed
from reconciler.observe.kuberay.structs import Structs, version_of
from reconciler.rules.base import dig
from reconciler.rules.times import read_status_time
from reconciler.rules.workers import CLUSTER_LABEL, HEAD_PODS, trouble_of

_KUBERAY = ("rayservice-controller", "raycluster-controller")
_ONLY_ADVICE = "RayCluster spec warning"  # it has the reason of a refusal, but stops nothing
_OLD_WARNINGS = ("FailedTo", "WaitForServeDeploymentReady")  # Normal Events, before 1.3
_LINK_TO_ITS_MANUAL = re.compile(r"fail to create / update Serve applications\. .{0,400}? err: ")


def has_older_spec(api: Api, service: Service, cluster: Cluster) -> bool:
    """Whether KubeRay's hash shows that the cluster was made from an older spec of the service.

    It is False if our hash of the cluster's own spec is not the recorded one, since the computation
    then cannot be trusted.
    """
    structs = Structs(version_of(cluster.operator_version))
    raw = api.get(CLUSTERS, *cluster.key)
    recorded = dig(raw, "metadata", "annotations", HASH_ANNOTATION)
    if raw is None or digest(hashed(raw["spec"], structs)) != recorded:
        return False

    def differs(live: Json) -> bool:
        return bool(digest(hashed(live["spec"]["rayClusterConfig"], structs)) != recorded)

    return any(api.list_all(SERVICES, service.key.namespace, differs, None, service.key.name))


def kuberays_warning(api: Api, subject: Service | Cluster) -> str:
    """Gives KubeRay's latest Warning Event, unless KubeRay has written the status since."""
    about_it = f"involvedObject.uid={subject.uid}"
    warnings = [
        (time, event)
        for event in api.list_where(EVENTS, subject.key.namespace, lambda raw: raw, about_it)
        if (event.get("reportingComponent") or dig(event, "source", "component")) in _KUBERAY
        if event.get("type") == "Warning" or event.get("reason", "").startswith(_OLD_WARNINGS)
        if not event.get("message", "").startswith(_ONLY_ADVICE)
        if (time := _last_seen(event)) and _is_current(event, time, subject)
    ]
    if not warnings:
        return ""
    _, last = max(warnings, key=lambda each: each[0])
    return f"{last.get('reason')}: {_LINK_TO_ITS_MANUAL.sub('', last.get('message', ''))}"


def head_troubles(api: Api, cluster: Cluster) -> dict[str, str]:
    """Returns why each head pod does not run, by the pod's name."""
    selector = f"{HEAD_PODS},{CLUSTER_LABEL}={cluster.name}"
    heads = api.list_all(PODS, cluster.key.namespace, lambda raw: raw, selector)
    return {pod["metadata"]["name"]: trouble for pod in heads if (trouble := trouble_of(pod))}


def _is_current(event: Json, time: datetime, subject: Service | Cluster) -> bool:
    """Whether the Event came after the last status. Within one second, only the revision tells."""
    if dig(event, "involvedObject", "resourceVersion") == subject.revision:
        return True
    return subject.status_time is None or time.replace(microsecond=0) > subject.status_time


def _last_seen(event: Json) -> datetime | None:
    repeated = dig(event, "series", "lastObservedTime")
    return read_status_time(repeated or event.get("lastTimestamp") or event.get("eventTime"))
