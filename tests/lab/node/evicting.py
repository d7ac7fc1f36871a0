"""Evictions of workers on the real node, under replies that outlast Serve's default timeout."""

import secrets
from contextlib import contextmanager

from reconciler.spec.owed import OWED
from tests.lab.namespace import Namespace
from tests.lab.node.ray import ONE, PATIENCE, TIMEOUT, Serving, protect
from tests.lab.process import wait_until

STREAM = 30  # seconds
PATIENT = {TIMEOUT: 60}
_NO_RAY_PODS = "pod-security.kubernetes.io/enforce=restricted"


@contextmanager
def protected_service(plane, gpu=ONE, **kind):
    """Its workers have the grace period that the manual advises."""
    ns = Namespace(plane, f"evict-{secrets.token_hex(2)}")
    try:
        yield Serving(ns, gpu, **{"edit_group": protect} | kind)
    finally:  # or else its pods could stay for their whole grace period
        plane.kubectl("label", "namespace", ns.name, _NO_RAY_PODS)
        plane.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false", "-n", ns.name)
        ns.delete("RayService", "llm")


@contextmanager
def losing_no_stream(llm):
    with llm.traffic(STREAM) as requests:
        yield requests
    assert requests.lost == []


def evict(llm, pod):
    eviction = llm.ns.manifest("policy/v1", "Eviction", pod)
    llm.ns.plane.request("POST", llm.ns.path("Pod", pod) + "/eviction", eviction)


def wait_until_gone(llm, pods):
    wait_until(lambda: not set(pods) & set(llm.pods()), f"{pods} to go", **PATIENCE)


def wait_until_spares_are_back(llm, pods):
    """Until the cluster has no record of a spare, and that many worker pods."""

    def are_back():
        cluster = llm.ns.get("RayCluster", llm.cluster())
        return OWED not in cluster["metadata"]["annotations"] and len(llm.pods()) == pods

    wait_until(are_back, "the spares to go", **PATIENCE)
