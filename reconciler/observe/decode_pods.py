"""Pods as workers, keeping only what decisions need."""

from collections.abc import Mapping
from dataclasses import replace
from sys import intern

from reconciler.model.snapshot import Key
from reconciler.rules.base import Json
from reconciler.rules.workers import CLUSTER_LABEL, WORKER_PODS, Worker, read_worker

__all__ = ["CLUSTER_LABEL", "WORKER_PODS", "cluster_of", "decode_worker"]


def decode_worker(
    raw: Json, ray_containers: Mapping[str, str], *, with_labels: bool = False
) -> tuple[Key, Worker]:
    """Reads a worker's pod, and gives it with the key of its cluster."""
    worker = read_worker(raw, ray_containers)
    if with_labels:
        labels = {intern(key): intern(value) for key, value in raw["metadata"]["labels"].items()}
        worker = replace(worker, labels=labels)
    return cluster_of(raw), worker


def cluster_of(pod: Json) -> Key:
    meta = pod["metadata"]
    return Key(intern(meta["namespace"]), meta["labels"].get(CLUSTER_LABEL, ""))
