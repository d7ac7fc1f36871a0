"""Reads which nodes are leaving, and since when."""

import threading
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime

from reconciler.base.deadline import in_background
from reconciler.kube.api import Api
from reconciler.kube.resources import NODES, PODS, Json
from reconciler.model.evacuation import LeavingNodes
from reconciler.model.snapshot import Key
from reconciler.observe.decode_pods import cluster_of
from reconciler.rules.base import dig
from reconciler.rules.times import read_stamp
from reconciler.rules.workers import HEAD_PODS

_CORDON = "node.kubernetes.io/unschedulable"
# Karpenter's from 1.0, its earlier one, and the cluster autoscaler's.
_REMOVAL = ("karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler")
_SHARE_OF_TIME = 1 / 4


class NodeReader:
    """For one pass. It lists the nodes once, however many namespaces ask."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._one_list = threading.Lock()
        self._nodes: Future[dict[str, datetime]] | None = None

    def leaving(self, namespace: str | None) -> LeavingNodes:
        deadline = self._api.deadline.within(self._api.deadline.length * _SHARE_OF_TIME)
        api = replace(self._api, deadline=deadline)
        with self._one_list:
            self._nodes = self._nodes or in_background(lambda: list_leaving(api))
        since = deadline.wait_for(self._nodes)
        heads = api.list_all(PODS, namespace, _cluster_and_node, HEAD_PODS) if since else []
        return LeavingNodes(since, {key: node for key, node in heads if node in since}, api.now())


def list_leaving(api: Api) -> dict[str, datetime]:
    return dict(filter(None, api.list_all(NODES, None, _leaving)))


def leaving_since(node: Json) -> datetime | None:
    """None if it stays. The node itself holds the time, so no run has to remember it.

    Not every mark has a time. But the last write by the owner of its field was no earlier.
    """
    meta, spec = node["metadata"], node.get("spec") or {}
    cordoned, taints = spec.get("unschedulable"), spec.get("taints") or ()
    removals = [taint for taint in taints if taint["key"] in _REMOVAL]
    fields = {*["f:unschedulable"] * bool(cordoned), *["f:taints"] * bool(removals)}
    if not fields:
        return None
    marks = [*removals, *(taint for taint in taints if cordoned and taint["key"] == _CORDON)]
    times = [meta.get("deletionTimestamp"), *(taint.get("timeAdded") for taint in marks)]
    times += (
        writer.get("time")
        for writer in meta.get("managedFields") or ()
        if fields.intersection(dig(writer, "fieldsV1", "f:spec") or ())
    )
    # With no time at all the node's creation stands in, so that the wait still ends.
    return min(map(read_stamp, [*filter(None, times)] or [meta["creationTimestamp"]]))


def _leaving(node: Json) -> tuple[str, datetime] | None:
    return (node["metadata"]["name"], since) if (since := leaving_since(node)) else None


def _cluster_and_node(pod: Json) -> tuple[Key, str]:
    return cluster_of(pod), pod["spec"].get("nodeName", "")
