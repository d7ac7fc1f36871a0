"""Manifests as a GitOps tool would apply them to the test's namespace."""

from tests.lab.namespace import ENABLED, cluster_spec, spec_text

ONE = {"gpu": (1, 1, 1)}


def service(ns, annotations=None, **spec):
    meta = {"labels": dict(ENABLED), "annotations": annotations or {}}
    spec = {"rayClusterConfig": cluster_spec(ONE), **spec}
    return ns.manifest("ray.io/v1", "RayService", "llm", meta, spec=spec)


def configmap(ns, name="llm-workers", **groups):
    data = {"workers.yaml": spec_text(**groups)}
    return ns.manifest("v1", "ConfigMap", name, {"labels": ENABLED}, data=data)
