"""Pods as workers, keeping only what decisions need."""

from sys import intern

from reconciler.model.snapshot import Key
from reconciler.rules.base import Json
from reconciler.rules.workers import CLUSTER_LABEL, WORKER_PODS, Worker, read_worker

__all__ = ["CLUSTER_LABEL", "WORKER_PODS", "decode_worker"]


def decode_worker(raw: Json) -> tuple[Key, Worker]:
    """With the key of its cluster."""
    meta = raw["metadata"]
    return Key(intern(meta["namespace"]), meta["labels"].get(CLUSTER_LABEL, "")), read_worker(raw)
