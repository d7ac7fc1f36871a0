"""Files as users give them to `validate`."""

import yaml

from reconciler.controller.validation import judge
from reconciler.spec.inventory import Inventory
from tests.lab.namespace import ENABLED, cluster_spec


def check_files(files):
    inventory = Inventory(files=[*files])
    for name, text in files.items():
        inventory.add(name, text, pods=False)
    return judge(inventory)


def service_text(groups, name="llm", *, labels=ENABLED, annotations=None, **cluster):
    meta = {"name": name, "labels": labels, "annotations": annotations or {}}
    spec = {"rayClusterConfig": cluster_spec(groups, **cluster)}
    manifest = {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": meta, "spec": spec}
    return yaml.safe_dump(manifest, explicit_start=True, sort_keys=False)


def configmap_text(spec, name="llm-workers"):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    return yaml.safe_dump(manifest | {"data": {"workers.yaml": spec}}, explicit_start=True)


def pair(groups, spec, name="llm", **service):
    """A RayService, with its ConfigMap if there is a spec."""
    configmap = configmap_text(spec, f"{name}-workers") if spec else ""
    return service_text(groups, name, **service) + configmap
