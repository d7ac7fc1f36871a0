"""A RayService on the real node, as Kubernetes and as Ray itself see it."""

import base64
import json
from contextlib import contextmanager
from pathlib import Path

import urllib3

from reconciler.rules.annotations import PATCHED
from reconciler.spec.owed import OWED
from tests.lab.containers import DEBIAN_BASE
from tests.lab.namespace import counts_entry
from tests.lab.node import images
from tests.lab.node.network import NODE_NAME, SECOND_NODE
from tests.lab.node.traffic import answer, one_open_stream, traffic
from tests.lab.process import wait_until

ONE, NONE = (1, 1, 1), (0, 0, 0)
PATIENCE = {"seconds": 420, "every": 1}

_HOME = "/home/ray"  # inside the container, as in Ray's own images
_VARIABLES = {
    "HOME": _HOME,
    "PYTHONPATH": "/opt/app",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_START_ULIMIT_OPEN_FILES": "4096",
    # Ray would take a busy machine for a broken one.
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_health_check_failure_threshold": "30",
    "RAY_enable_worker_prestart": "0",
    "RAY_worker_niceness": "0",
}
_ACCESS_TO_RAY = {
    "env": [{"name": name, "value": value} for name, value in _VARIABLES.items()],
    "volumeMounts": [
        {"name": "ray", "mountPath": images.RAY_FOLDER},
        {"name": "ray", "mountPath": "/usr/local/bin/ray", "subPath": "bin/ray"},
        {"name": "app", "mountPath": "/opt/app"},
        # Unless this file exists, Ray asks the cloud's metadata address at its start.
        {"name": "app", "mountPath": f"{_HOME}/ray_bootstrap_config.yaml", "subPath": "empty.yaml"},
    ],
}


_HOST = "kubernetes.io/hostname"
_ON_THE_SECOND = {"matchExpressions": [{"key": _HOST, "operator": "In", "values": [SECOND_NODE]}]}
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_HEADS_PLACE = {"nodeSelector": {_HOST: NODE_NAME}}
_WORKERS_PLACE = {
    "affinity": {"nodeAffinity": {_PREFERRED: [{"weight": 100, "preference": _ON_THE_SECOND}]}}
}


# What the manual tells users to add to a worker's template.
GRACE_PERIOD, _DRAIN_TIME = 600, {"name": "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", "value": "590"}


def protect(group):
    pod = group["template"]["spec"]
    (ray,) = pod["containers"]
    pod["terminationGracePeriodSeconds"], ray["env"] = GRACE_PERIOD, [*ray["env"], _DRAIN_TIME]


def _ray_node(version, cpus, ports=None):
    """Only a head has `ports`."""
    place = _HEADS_PLACE if ports else _WORKERS_PLACE
    container = _ACCESS_TO_RAY | {
        "name": "ray",
        "image": DEBIAN_BASE,
        "ports": [{"name": name, "containerPort": port} for name, port in (ports or {}).items()],
        # KubeRay's own probe would restart a pod that is only short of CPU.
        "livenessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 600},
    }
    volumes = [
        {"name": "ray", "hostPath": {"path": str(images.ray_library(version))}},
        {"name": "app", "configMap": {"name": "app"}},
    ]
    start = {"num-cpus": str(cpus), "object-store-memory": "100000000"}
    if version != images.OLD_RAY_VERSION:  # which has no such option
        start["include-log-monitor"] = "0"  # it polls all the time, and no test reads its output
    return {
        "rayStartParams": start,
        "template": {"spec": {"containers": [container], "volumes": volumes} | place},
    }


# Serve configurations: the keys of the model's deployment, and those of the whole.
TIMEOUT = "graceful_shutdown_timeout_s"
PLAIN = {}, {}
ON_EITHER_CARD = {"ray_actor_options": {"num_cpus": 1, "label_selector": {"card": "in(a,b)"}}}, {}
ON_TWO_WORKERS_WITH_NO_PROXY = (
    {"placement_group_bundles": [{"CPU": 1}] * 2, "placement_group_strategy": "STRICT_SPREAD"},
    {"proxy_location": "HeadOnly"},
)


class Serving:
    """The service `llm`. A `gpu` worker holds one Serve replica, and a `spare` worker none.

    With `movable`, a `spare` worker holds one too, but has another label, and Ray demands a token.
    """

    def __init__(
        self,
        ns,
        gpu=ONE,
        *,
        autoscaling=False,
        movable=False,
        hosts=1,
        version=images.RAY_VERSION,
        serve=PLAIN,
        edit_group=lambda group: None,
        autoscaler="v2",
    ):
        self.ns, self._serve = ns, serve
        cards = [{"labels": {"card": card}} if movable else {} for card in "ab"]
        files = {"model.py": Path(__file__).with_name("model.py").read_text(), "empty.yaml": "{}"}
        ns.plane.create(ns.manifest("v1", "ConfigMap", "app", data=files))
        config = {
            "rayVersion": version,
            "headGroupSpec": _ray_node(
                version, 0, {"gcs-server": 6379, "dashboard": 8265, "serve": 8000}
            ),
            "workerGroupSpecs": [
                counts_entry("gpu", gpu) | _ray_node(version, 1) | cards[0] | {"numOfHosts": hosts},
                counts_entry("spare", NONE) | _ray_node(version, int(movable)) | cards[1],
            ],
        }
        for group in config["workerGroupSpecs"]:
            edit_group(group)
        if movable:
            config["authOptions"] = {"mode": "token"}
        if autoscaling:
            small = {"version": autoscaler, "resources": {"requests": {"cpu": "1m"}}}
            small["idleTimeoutSeconds"] = 3600  # so that only raydrift's doing removes a worker
            config |= {"enableInTreeAutoscaling": True, "autoscalerOptions": _ACCESS_TO_RAY | small}
        ns.service("llm", config, spec={"serveConfigV2": self._serve_config(1)})
        self.wait_until_serving()

    def _serve_config(self, replicas, *other_applications):
        deployment, whole = self._serve
        model = {"name": "Model", "num_replicas": replicas, "ray_actor_options": {"num_cpus": 1}}
        application = {"name": "model", "import_path": "model:app"}
        application["deployments"] = [model | deployment]
        return json.dumps({"applications": [application, *other_applications]} | whole)

    def reset(self):
        if self.ns.get("ConfigMap", "llm-workers"):
            self.ns.delete("ConfigMap", "llm-workers")
        records = {OWED: None, PATCHED: None}  # or a run would take this reset for a revert
        self.ns.patch("RayCluster", self.cluster(), {"metadata": {"annotations": records}})
        for kind, name in (("RayService", "llm"), ("RayCluster", self.cluster())):
            for position, counts in enumerate([ONE, NONE]):
                self.ns.set_counts(name, counts, kind=kind, position=position)
        self.scale_model(1)
        self.wait_for_workers(1)
        self.wait_until_serving()

    def cluster(self, role="active"):
        status = self.ns.get("RayService", "llm").get("status", {})
        return status.get(f"{role}ServiceStatus", {}).get("rayClusterName")

    def counts(self, group="gpu"):
        return self.ns.counts(self.cluster(), group)

    def pods(self, kind="worker"):
        """The active cluster's, by name."""
        labels = {"ray.io/cluster": self.cluster(), "ray.io/node-type": kind}
        return {
            pod["metadata"]["name"]: pod
            for pod in self.ns.all("Pod")
            if labels.items() <= pod["metadata"].get("labels", {}).items()
        }

    def workers_on(self, node):
        return {name for name, pod in self.pods().items() if pod["spec"].get("nodeName") == node}

    def identity(self):
        """Changes if the cluster or its head is replaced or restarted."""
        (head,) = self.pods("head").values()
        containers = [each["containerID"] for each in head["status"]["containerStatuses"]]
        cluster = self.ns.get("RayCluster", self.cluster())
        return cluster["metadata"]["uid"], head["metadata"]["uid"], containers

    def dashboard(self, path):
        (head,) = self.pods("head").values()
        secret = self.ns.get("Secret", self.cluster())
        login = secret and {
            "Authorization": b"Bearer " + base64.b64decode(secret["data"]["auth_token"])
        }
        url = f"http://{head['status']['podIP']}:8265{path}"
        return urllib3.request("GET", url, headers=login, timeout=60).json()

    def in_head(self, *command):
        (head,) = self.pods("head")
        return self.ns.plane.kubectl("exec", "-n", self.ns.name, head, "-c", "ray", "--", *command)

    def wait_for_workers(self, count):
        """Until that many worker pods exist, and Ray has exactly those as its nodes."""

        def joined():
            pods = [pod["status"].get("podIP") for pod in self.pods().values()]
            nodes = self.dashboard("/api/v0/nodes")["data"]["result"]["result"]
            alive = {n["node_ip"] for n in nodes if n["state"] == "ALIVE" and not n["is_head_node"]}
            return len(pods) == count and alive == set(pods)

        wait_until(joined, f"{count} workers to be in Ray", **PATIENCE)

    def busy_workers(self):
        """Those on which Ray runs a replica of the model."""
        replicas = self._model()["replicas"]
        busy = {replica["node_ip"] for replica in replicas if replica["state"] == "RUNNING"}
        return {name for name, pod in self.pods().items() if pod["status"].get("podIP") in busy}

    def ready_workers(self):
        return {
            name
            for name, pod in self.pods().items()
            if {each["ready"] for each in pod["status"].get("containerStatuses", [])} == {True}
        }

    def wait_for_replicas(self, count):
        """The workers that hold them, once those alone have a proxy."""

        def settled():
            return (
                len(busy := self.busy_workers()) == count and busy == self.ready_workers() and busy
            )

        return wait_until(settled, f"{count} replicas of the model", **PATIENCE)

    def scale_model(self, replicas, *other_applications):
        config = self._serve_config(replicas, *other_applications)
        self.ns.patch("RayService", "llm", {"spec": {"serveConfigV2": config}})

    def set_timeout(self, seconds, replicas=1):
        """Sets the model's graceful_shutdown_timeout_s, and waits until Serve has it."""
        self._serve = self._serve[0] | {TIMEOUT: seconds}, self._serve[1]
        self.scale_model(replicas)
        wait_until(lambda: self._model()["deployment_config"][TIMEOUT] == seconds, "it", **PATIENCE)

    def _model(self):
        application = self.dashboard("/api/serve/applications/")["applications"]["model"]
        return application["deployments"]["Model"]

    def wait_until_serving(self):
        def serving():
            if not (self.cluster() and self.ns.get("Service", "llm-serve-svc")):
                return False
            return all(answer(self._address()) in self.pods() for _ in range(3))

        wait_until(serving, "Serve to answer", **PATIENCE)

    @contextmanager
    def no_room_for_new_pods(self):
        self.ns.plane.kubectl("cordon", NODE_NAME)
        try:
            yield
        finally:
            self.ns.plane.kubectl("uncordon", NODE_NAME)

    def traffic(self, stream=0):
        return traffic(self._address(), stream)

    def one_open_stream(self):
        return one_open_stream(self._address())

    def _address(self):
        return self.ns.get("Service", "llm-serve-svc")["spec"]["clusterIP"]
