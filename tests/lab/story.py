"""A service whose cluster and Pods the real operator made."""

from tests.lab.namespace import cluster_spec
from tests.lab.process import wait_until

VERSION = "ray.io/kuberay-version"
CONFIG = "/spec/rayClusterConfig"
SEVERAL_RECONCILES = 7  # seconds; the operator looks at a service every two


class Story:
    def __init__(self, ns, counts=(1, 1, 1), config=None, spec=None):
        self.ns = ns
        ns.plane.create(ns.manifest("v1", "ServiceAccount", "default"))
        spec = {"serveConfigV2": "applications: []", **(spec or {})}
        ns.service("llm", config or cluster_spec({"gpu": counts}), spec=spec)
        ns.desire(gpu=counts)
        self.name = wait_until(self.pending_cluster, "a pending cluster")
        self.wait_for_workers(counts[0] * self._group().get("numOfHosts", 1))
        self.legacy = VERSION not in self.cluster()["metadata"]["annotations"]  # before 1.2

    def cluster(self):
        return self.ns.get("RayCluster", self.name)

    def _group(self):
        return self.cluster()["spec"]["workerGroupSpecs"][0]

    def counts(self):
        return self.ns.counts(self.name)

    def named(self, role):
        status = self.ns.get("RayService", "llm").get("status", {})
        return status.get(f"{role}ServiceStatus", {}).get("rayClusterName")

    def pending_cluster(self):
        name = self.named("pending")
        return name and self.ns.get("RayCluster", name) and name

    def promote(self):
        """What the operator does once Serve is up, which it never is here."""
        self.ns.name_clusters("llm", active=self.name)

    def pods(self, kind):
        labels = {"ray.io/cluster": self.name, "ray.io/node-type": kind}
        pods = (pod["metadata"] for pod in self.ns.all("Pod"))
        return {
            meta["name"]
            for meta in pods
            if labels.items() <= meta["labels"].items() and "deletionTimestamp" not in meta
        }

    def wait_for_workers(self, count):
        wait_until(
            lambda: self.pods("head") and len(self.pods("worker")) == count, f"{count} workers"
        )

    def identity(self):
        clusters = [cluster["metadata"]["uid"] for cluster in self.ns.all("RayCluster")]
        heads = [self.ns.get("Pod", name)["metadata"]["uid"] for name in self.pods("head")]
        return clusters, heads, self.named("active"), self.named("pending")
