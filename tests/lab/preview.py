"""Manifests that name no namespace, and what `diff -f` plans for them."""

import copy

import yaml

from tests.lab.namespace import ENABLED, cluster_spec

ONE = {"live": {"gpu": (1, 1, 4)}, "desired": {"gpu": (1, 1, 4)}}
READ_ONLY = {
    "rayservices.ray.io": ["list"],
    "rayclusters.ray.io": ["list", "get"],
    "configmaps": ["list", "get"],
}


def service(name="llm", groups=ONE["live"], **meta):
    meta = {"name": name, "labels": ENABLED} | meta
    spec = {"rayClusterConfig": cluster_spec(copy.deepcopy(groups))}
    return {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": meta, "spec": spec}


def plan(raydrift, *manifests, options=(), status=None):
    stdin = yaml.safe_dump_all(manifests)
    output = raydrift("diff", "-f", "-", "-o", "json", *options, stdin=stdin, status=status).json
    return {each["name"]: each for each in output["services"]}


def words(text):
    return " ".join(text.split())
