"""The KubeRay operator and its CRDs, from its Go module."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.lab.monitoring import fetch
from tests.lab.process import flags, free_port, run, server, wait_until
from tests.lab.tools import cached, tool

MODULE = "github.com/ray-project/kuberay/ray-operator"
VERSION = os.environ.get("KUBERAY_VERSION") or "v1.7.0"
_QUICK_BUILD = ("-gcflags=all=-l -dwarf=false", "-ldflags=-w")  # no inlining, and no debug data


def operator_binary():
    return Path(os.environ.get("KUBERAY_OPERATOR") or _release() / "ray-operator").resolve()


def crd_folder():
    return Path(os.environ.get("KUBERAY_CRDS") or _release() / "crds")


@contextmanager
def operator(plane, folder, *arguments, **environment):
    probes = f"127.0.0.1:{free_port()}"
    on_loopback = flags(
        metrics_addr=f"127.0.0.1:{free_port()}",
        health_probe_bind_address=probes,
        enable_leader_election="false",
    )
    with server(
        [operator_binary(), *on_loopback, *arguments],
        folder / "operator.log",
        lambda: fetch(f"http://{probes}/readyz"),
        KUBECONFIG=str(plane.kubeconfig),
        **environment,
    ):
        yield


def operator_without_ray(plane, folder, *arguments):
    # It would call Ray's dashboard by its cluster address; this ends such calls on loopback.
    return operator(plane, folder, *arguments, HTTP_PROXY=f"http://127.0.0.1:{free_port()}")


def promote(ns, service):
    """Its first cluster's name. KubeRay would promote it once Serve is up, which it never is."""

    def pending():
        status = ns.get("RayService", service).get("status", {})
        name = status.get("pendingServiceStatus", {}).get("rayClusterName")
        return name and ns.get("RayCluster", name) and name

    name = wait_until(pending, "a pending cluster")
    ns.name_clusters(service, active=name)
    return name


def wait_for_workers(ns, cluster, count):
    selector = f"?labelSelector=ray.io/cluster={cluster},ray.io/node-type=worker"
    path = ns.path("Pod") + selector
    wait_until(lambda: len(ns.plane.get(path)["items"]) == count, f"{count} workers")


def start_workers(ns):
    """The kubelet's part."""
    for pod in ns.plane.get(ns.path("Pod") + "?labelSelector=ray.io/node-type=worker")["items"]:
        if pod["status"]["phase"] == "Pending":
            ns.set_state(pod["metadata"]["name"], "idle")


def _release():
    def install(folder):
        go, module = tool("go"), f"{MODULE}@{VERSION}"
        run(go, "install", *_QUICK_BUILD, module, env=os.environ | {"GOBIN": str(folder)})
        source = Path(json.loads(run(go, "mod", "download", "-json", module).stdout)["Dir"])
        (folder / "crds").mkdir()
        for file in (source / "config/crd/bases").glob("*.yaml"):
            shutil.copyfile(file, folder / "crds" / file.name)

    return cached(f"kuberay-{VERSION}", install)


if __name__ == "__main__":
    print(f"KubeRay: {operator_binary()}, with the CRDs in {crd_folder()}")
