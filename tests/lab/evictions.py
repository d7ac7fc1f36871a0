"""Nodes with no kubelet, workers on them, and what the API server says to their eviction."""

import secrets
from contextlib import contextmanager

from tests.lab.control_plane import ApiError
from tests.lab.process import wait_until

INDEX = "ray.io/worker-group-replica-index"


@contextmanager
def nodes(plane, count):
    names = [f"node-{secrets.token_hex(3)}" for _ in range(count)]
    for name in names:
        # As a kubelet would. The writers of an object that was made with no field are not recorded.
        meta = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        plane.create({"apiVersion": "v1", "kind": "Node", "metadata": meta})
    yield names
    for name in names:
        plane.request("DELETE", f"/api/v1/nodes/{name}")


def worker_on(ns, node, name, state="ready", index=None, cluster="llm-active", **more):
    """Owned by its cluster, since a budget's status depends on that."""
    uid = ns.get("RayCluster", cluster)["metadata"]["uid"]
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": cluster, "uid": uid}
    labels = {} if index is None else {INDEX: str(index)}
    owners = [owner | {"controller": True}]
    ns.worker(name, state, cluster, node=node, labels=labels, ownerReferences=owners, **more)


def budgets(ns):
    """Once their controller has judged them."""

    def judged():
        found = ns.all("PodDisruptionBudget")
        return all(each["status"].get("conditions") for each in found) and [found]

    return wait_until(judged, "the disruption controller")[0]


def eviction_of(ns, pod):
    """The HTTP status: 201 if it may be evicted, and 429 if `kubectl drain` would try again."""
    budgets(ns)
    eviction = ns.manifest("policy/v1", "Eviction", pod, deleteOptions={"dryRun": ["All"]})
    try:
        return ns.plane.request("POST", ns.path("Pod", pod) + "/eviction", eviction)["code"]
    except ApiError as error:
        return error.status


def own_budget(ns, name, selector):
    """A user's, which lets any pod go."""
    spec = {"minAvailable": 0, "selector": selector}
    ns.plane.create(ns.manifest("policy/v1", "PodDisruptionBudget", name, spec=spec))
