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


def workers_in_sync(ns, name="llm"):
    conditions = ns.get("RayService", name)["status"].get("conditions", ())
    return next((each for each in conditions if each["type"] == "WorkersInSync"), None)
