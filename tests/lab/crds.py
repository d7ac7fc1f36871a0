"""Small Ray CRDs with KubeRay's defaults and status subresource, or real ones from a folder."""

import functools
from pathlib import Path

import yaml

_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_TEXT, _FLAG, _NUMBER = {"type": "string"}, {"type": "boolean"}, {"type": "integer"}


def _object(**properties):
    return {"type": "object", "properties": properties}


_WITH_CONDITIONS = _ANYTHING | _object(
    conditions={
        "type": "array",
        "items": _ANYTHING | _object(type=_TEXT) | {"required": ["type"]},
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
)


def small_crds(*, num_of_hosts=True):
    """Without `num_of_hosts` they drop that field, as the CRDs of KubeRay 1.0 do."""
    group = _object(
        groupName=_TEXT,
        replicas=_NUMBER | {"default": 0},
        minReplicas=_NUMBER | {"default": 0},
        maxReplicas=_NUMBER | {"default": 2147483647},
        suspend=_FLAG,
        rayStartParams=_ANYTHING,
        resources=_ANYTHING,
        labels=_ANYTHING,
        scaleStrategy=_ANYTHING,
        template=_ANYTHING,
        **({"numOfHosts": _NUMBER | {"default": 1}} if num_of_hosts else {}),
    )
    cluster = _object(
        enableInTreeAutoscaling=_FLAG,
        suspend=_FLAG,
        managedBy=_TEXT,
        rayVersion=_TEXT,
        headGroupSpec=_ANYTHING,
        workerGroupSpecs={"type": "array", "items": group},
    )
    service = _object(
        rayClusterConfig=cluster,
        suspend=_FLAG,
        managedBy=_TEXT,
        serveConfigV2=_TEXT,
        upgradeStrategy=_object(type=_TEXT, clusterUpgradeOptions=_ANYTHING),
        rayClusterDeletionDelaySeconds=_NUMBER,
    )
    return [_crd("RayCluster", cluster), _crd("RayService", service, _WITH_CONDITIONS)]


def _crd(kind, spec, status=_ANYTHING):
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": _object(spec=spec, status=status)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.ray.io"},
        "spec": {
            "group": "ray.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [version],
        },
    }


@functools.cache
def load_crds(folder):
    """The small ones if there is no folder."""
    if not folder:
        return small_crds()
    files = sorted(Path(folder).glob("*.yaml"))
    crds = [
        doc for file in files for doc in yaml.load_all(file.read_text(), yaml.CSafeLoader) if doc
    ]
    if not crds:
        raise FileNotFoundError(f"There are no CRDs in {folder}")
    return crds


def schema_at(crds, path):
    """The schema of, say, `RayCluster.spec.workerGroupSpecs.suspend`; None if there is none."""
    kind, *keys = path.split(".")
    (crd,) = (crd for crd in crds if crd["spec"]["names"]["kind"] == kind)
    (version,) = (version for version in crd["spec"]["versions"] if version["name"] == "v1")
    schema = version["schema"]["openAPIV3Schema"]
    for key in keys:
        schema = schema and schema.get("items", schema).get("properties", {}).get(key)
    return schema
