"""A service on the real node whose two workers hold the only two devices, kept in `llm.yaml`."""

import json
import threading
from contextlib import contextmanager

import yaml

from tests.lab.namespace import ENABLED, Namespace
from tests.lab.node import images
from tests.lab.node.network import NODE_NAME
from tests.lab.node.ray import PATIENCE, Serving
from tests.lab.process import wait_until

DEVICE = "example.com/gpu"
_SPEC = "workerGroupSpecs:\n  - {groupName: gpu, replicas: 2, minReplicas: 0, maxReplicas: 2}\n"
_SERVE = f"#!{images.RAY_PYTHON}\nfrom ray.serve.scripts import cli\ncli()\n"
_SECONDS_BETWEEN_RUNS = 4


class _AsPeopleWrite(yaml.SafeDumper):
    """Indents lists, and keeps the lines of a text, so that the manual's diffs fit."""

    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, False)

    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    def ignore_aliases(self, data):
        return True


class _AppliedFromAFile(Namespace):
    """Turns the lab's usual service into that of the guides, and applies it as their reader did."""

    def __init__(self, plane, name, file):
        super().__init__(plane, name)
        self.file = file
        self.serve_config = None

    def service(self, name, cluster_config, *, spec):
        config = json.loads(json.dumps(cluster_config))  # head and workers share some parts
        gpu = config["workerGroupSpecs"][0]
        gpu["template"]["spec"]["containers"][0]["resources"] = {"limits": {DEVICE: "1"}}
        gpu["template"]["metadata"] = {"annotations": {"model": "old"}}
        config["workerGroupSpecs"] = [gpu]
        self._add_the_serve_command(config["headGroupSpec"]["template"]["spec"])

        serve = json.loads(spec["serveConfigV2"])
        serve["applications"][0]["deployments"][0]["num_replicas"] = 2
        self.serve_config = yaml.safe_dump(serve)
        whole = {"serveConfigV2": self.serve_config, "rayClusterConfig": config}
        whole["rayClusterDeletionDelaySeconds"] = 10  # the old cluster holds a device until then
        meta = {"labels": ENABLED}
        manifests = [
            self.manifest("ray.io/v1", "RayService", name, meta, spec=whole),
            self.manifest("v1", "ConfigMap", f"{name}-workers", meta, data={"workers.yaml": _SPEC}),
        ]
        self.file.write_text(yaml.dump_all(manifests, Dumper=_AsPeopleWrite, sort_keys=False))
        self.plane.kubectl("apply", "-f", self.file)

    def _add_the_serve_command(self, pod):
        """Ray's own images have it."""
        self.plane.create(self.manifest("v1", "ConfigMap", "serve", data={"serve": _SERVE}))
        source = {"name": "serve", "defaultMode": 0o755}
        pod["volumes"].append({"name": "serve", "configMap": source})
        mount = {"name": "serve", "mountPath": "/usr/local/bin/serve", "subPath": "serve"}
        pod["containers"][0]["volumeMounts"].append(mount)


def make_the_change_that_rolls(llm):
    llm.ns.file.write_text(llm.ns.file.read_text().replace("model: old", "model: new"))


@contextmanager
def on_a_full_pool(plane, namespace, folder):
    def set_devices(count):
        status = {"capacity": {DEVICE: count}, "allocatable": {DEVICE: count}}
        plane.patch(f"/api/v1/nodes/{NODE_NAME}/status", {"status": status})

    set_devices("2")
    ns = _AppliedFromAFile(plane, namespace, folder / "llm.yaml")
    try:
        llm = Serving(ns, gpu=(2, 0, 2))
        llm.wait_for_replicas(2)
        yield llm
    finally:
        plane.kubectl("delete", "rayservices,rayclusters", "--all", "-n", namespace)
        plane.kubectl("delete", "pods", "--all", "-n", namespace, "--grace-period=1")
        wait_until(lambda: not ns.all("Pod"), "its pods to go", **PATIENCE)
        set_devices(None)


@contextmanager
def frequent_runs(raydrift, ns):
    """In place of the CronJob, whose minute between runs would double the time."""
    done = threading.Event()

    def run():
        while not done.wait(_SECONDS_BETWEEN_RUNS):
            raydrift("run", f"{ns.name}/llm")

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
