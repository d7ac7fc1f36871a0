"""A release of the chart with admission policies, and ways to tell when they are in force."""

from contextlib import contextmanager

from tests.lab.control_plane import ApiError
from tests.lab.helm import CHART, Helm
from tests.lab.namespace import cluster_spec
from tests.lab.process import wait_until

VERSION = "ray.io/kuberay-version"
GROUP_COUNT = "ray.io/num-worker-groups"


@contextmanager
def release(ns, folder, values):
    kubeconfig = ns.plane.write_kubeconfig(folder / "helm.kubeconfig", namespace=ns.name)
    helm = Helm("helm4", folder, kubeconfig)
    helm("install", "raydrift", CHART, values={"suspend": True} | values)
    try:
        yield helm
    finally:
        helm("uninstall", "raydrift")


def rewritten(ns, cluster, spec, annotations):
    """The cluster as it would be stored if KubeRay replaced its spec and set these annotations."""
    body = ns.get("RayCluster", cluster) | {"spec": spec}
    body["metadata"]["annotations"] = body["metadata"].get("annotations", {}) | annotations
    return ns.plane.request("PUT", ns.path("RayCluster", cluster) + "?dryRun=All", body)


def rolled(ns, service, spec, annotations):
    """The cluster that would be stored if KubeRay began a roll of the service."""
    owner = ns.get("RayService", service)
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": service}
    meta = {
        "ownerReferences": [reference | {"uid": owner["metadata"]["uid"], "controller": True}],
        "labels": owner["metadata"].get("labels", {}),
        "annotations": owner["metadata"].get("annotations", {}) | annotations,
    }
    body = ns.manifest("ray.io/v1", "RayCluster", f"{service}-next", meta, spec=spec)
    return ns.plane.request("POST", ns.path("RayCluster") + "?dryRun=All", body)


def wait_until_counts_are_kept(ns):
    """Then the policies have also seen every service and cluster that was made before."""
    elsewhere = {"managedBy": "kueue.x-k8s.io/multikueue"}  # so that an operator ignores it
    service = ns.service("probe", cluster_spec({"gpu": (0, 0, 1)}), spec=elsewhere)
    ns.cluster("probe-active", service, cluster_spec({"gpu": (0, 0, 7)}, **elsewhere))

    def kept():
        try:
            ns.name_clusters("probe", active="probe-active")
            new = rolled(ns, "probe", service["spec"]["rayClusterConfig"], {VERSION: "v1.7.0"})
        except ApiError as error:  # while the API server learns of a new CRD
            if error.status != 503:
                raise
            return False
        return new["spec"]["workerGroupSpecs"][0]["maxReplicas"] == 7

    wait_until(kept, "keepCounts to take effect", seconds=90)
    ns.delete("RayService", "probe")
    ns.plane.request("DELETE", ns.path("RayCluster") + "?fieldSelector=metadata.name=probe-active")
