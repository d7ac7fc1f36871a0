"""A RayService's conditions, as KubeRay and raydrift write them."""

READY = {
    "type": "Ready",
    "status": "True",
    "reason": "NonZeroServeEndpoints",
    "message": "",
    "lastTransitionTime": "2020-01-01T00:00:00Z",
}


def report_ready(ns, name="llm"):
    """As KubeRay does from 1.3."""
    ns.patch("RayService", f"{name}/status", {"status": {"conditions": [READY]}})


def report_healthy(ns, name="llm", *, workers):
    """The whole status of a service that serves, and of its cluster `<name>-active`."""
    settled = READY | {"type": "UpgradeInProgress", "status": "False", "reason": "NoPendingCluster"}
    head = READY | {"type": "HeadPodReady", "reason": "HeadPodRunningAndReady"}
    cluster = {"state": "ready", "availableWorkerReplicas": workers, "conditions": [head]}
    active = {"applicationStatuses": {"app": {"status": "RUNNING"}}, "rayClusterStatus": cluster}
    service = {"observedGeneration": 1, "conditions": [READY, settled], "serviceStatus": "Running"}
    ns.patch("RayCluster", f"{name}-active/status", {"status": cluster})
    ns.patch("RayService", f"{name}/status", {"status": service | {"activeServiceStatus": active}})


def workers_in_sync(ns, name="llm"):
    conditions = ns.get("RayService", name)["status"].get("conditions", ())
    return next((each for each in conditions if each["type"] == "WorkersInSync"), None)
