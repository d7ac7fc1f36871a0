"""`make demo`: the real command mends drift on a real API server and Pushgateway."""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.lab.command import RAYDRIFT
from tests.lab.control_plane import control_plane
from tests.lab.crds import small_crds
from tests.lab.monitoring import pushgateway
from tests.lab.namespace import Namespace, spec_text
from tests.lab.process import clean_environment
from tests.lab.tools import tool

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def create_services(namespace):
    namespace.managed("llm")
    namespace.managed(
        "embedder", live={"gpu": (3, 1, 4)}, desired={"gpu": (1, 2, 8)}, autoscaling=True
    )
    namespace.managed("newcomer", desired={"gpu": (2, 1, 4)}, roles=["pending"])
    namespace.managed(
        "upgrading",
        live={"cpu": (4, 2, 4)},
        desired={"cpu": (3, 2, 4)},
        roles=["active", "pending"],
    )
    namespace.managed("typo")
    namespace.configmap("typo-workers", "workerGroupSpecs:\n  - groupName: gpu\n    replcas: 2\n")


def all_counts(namespace):
    return {
        cluster["metadata"]["name"]: namespace.counts(
            cluster["metadata"]["name"], group["groupName"]
        )
        for cluster in namespace.all("RayCluster")
        for group in cluster["spec"]["workerGroupSpecs"]
    }


def heading(text):
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def show(namespace, gateway, kubeconfig):
    def raydrift(*arguments):
        heading(f"$ raydrift {' '.join(arguments)}")
        environment = clean_environment(kubeconfig.parent, KUBECONFIG=str(kubeconfig))
        done = subprocess.run(
            [RAYDRIFT, *arguments], env=environment, cwd=kubeconfig.parent, check=False
        )
        print(f"(exit status {done.returncode})", flush=True)
        if done.returncode not in {0, 1, 3}:
            sys.exit("The demo failed.")

    before = all_counts(namespace)
    raydrift("diff")
    raydrift("run", "--pushgateway", gateway.url, "--log-format", "console")
    heading("Before a merge: a change.yaml that gives llm six workers")
    change = namespace.manifest(
        "v1", "ConfigMap", "llm-workers", data={"workers.yaml": spec_text(gpu=(6, 2, 8))}
    )
    (kubeconfig.parent / "change.yaml").write_text(json.dumps(change))
    raydrift("diff", "-f", "change.yaml")
    heading("In an incident")
    raydrift(
        "scale", "upgrading", "cpu=6", "--for", "2h", "--reason", "INC-1", "--log-level", "warning"
    )
    raydrift("diff")
    heading("Counts on the API server (replicas/min/max)")
    for cluster, counts in all_counts(namespace).items():
        old, new = ("/".join(map(str, each)) for each in (before[cluster], counts))
        print(f"{cluster:<20}{old} -> {new}")
    heading("Some of the metrics, read back from the Pushgateway")
    metrics = gateway.metrics("default")
    for name in ("service_state", "drift_detected", "drift_remaining", "patches"):
        for sample in metrics.find(name):
            keys = ("rayservice", "role", "state", "result")
            labels = ",".join(f'{k}="{sample.labels[k]}"' for k in keys if k in sample.labels)
            print(f"{sample.name}{{{labels}}} {sample.value:g}")


def stop(_number, _frame):
    for number in STOP_SIGNALS:  # a second Ctrl-C must not interrupt the clean-up
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="leave the servers running")
    keep = parser.parse_args().keep
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    for name in ("etcd", "kube-apiserver", "prometheus-pushgateway"):
        tool(name)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="raydrift-demo-")))
        print("Starting etcd, kube-apiserver and the Pushgateway on loopback", flush=True)
        plane = stack.enter_context(control_plane(folder, small_crds()))
        gateway = stack.enter_context(pushgateway(folder))
        namespace = Namespace(plane, "demo")
        create_services(namespace)
        kubeconfig = plane.write_kubeconfig(folder / "demo.kubeconfig", namespace="demo")
        show(namespace, gateway, kubeconfig)
        if keep:
            kubectl = tool("kubectl")
            heading("Still running; Ctrl-C stops it. In another terminal:")
            print(f"export KUBECONFIG={kubeconfig}\n{RAYDRIFT} diff")
            print(f"{kubectl} describe rayservice llm\ncurl {gateway.url}/metrics", flush=True)
            signal.pause()
    print("\nStopped everything.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("\nStopped everything.")
