"""What turns a control plane into a cluster with one node."""

import json
from contextlib import ExitStack, contextmanager

from tests.lab.control_plane import controller_manager
from tests.lab.node import images, programs
from tests.lab.node.network import CNI_CONFIG, NODE_ADDRESS, NODE_NAME, POD_RANGE
from tests.lab.process import flags, listens, run, server, wait_until
from tests.lab.tools import tool

_CONTAINERD = """\
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{bin_dir = "{programs}/usr/lib/cni", conf_dir = "{folder}/cni"}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{BinaryName = "{folder}/crun"}}
"""
# The machine's cgroups are read-only here, so no limit on a pod's CPU or memory is enforced.
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [NODE_ADDRESS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "featureGates": {"KubeletInUserNamespace": True},  # it then bears settings that it cannot set
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
}


@contextmanager
def node(plane):
    folder, access = plane.folder, f"--kubeconfig={plane.kubeconfig}"
    (folder / "kubelet.json").write_text(json.dumps(_KUBELET))
    (folder / "Corefile").write_text(
        f".:53 {{\nkubernetes cluster.local {{\nkubeconfig {plane.kubeconfig} lab\nttl 2\n}}\n}}\n"
    )
    daemons = {
        "kube-scheduler": [access, *flags(leader_elect="false", secure_port=0)],
        "kubelet": [
            access,
            *flags(config="kubelet.json", node_ip=NODE_ADDRESS, root_dir=folder / "kubelet"),
        ],
        "kube-proxy": [
            access,
            *flags(cluster_cidr=POD_RANGE, oom_score_adj=0),
            *flags(conntrack_max_per_core=0),  # the table's size is the whole machine's
        ],
        "coredns": ["-conf=Corefile"],
    }
    with ExitStack() as stack:
        stack.enter_context(_containerd(folder))
        stack.enter_context(controller_manager(plane, "*"))
        for name, arguments in daemons.items():
            command, log = [tool(name), *arguments], folder / f"{name}.log"
            stack.enter_context(server(command, log, **programs.environment()))
        wait_until(lambda: _takes_pods(plane), "the node", seconds=180, every=0.5)
        wait_until(lambda: listens(NODE_ADDRESS, 53), "DNS")
        yield


def _takes_pods(plane):
    found = plane.get(f"/api/v1/nodes/{NODE_NAME}")
    conditions = found["status"].get("conditions", []) if found else []
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    return ready and not found["spec"].get("taints")


@contextmanager
def _containerd(folder):
    root, environment = programs.root(), programs.environment()
    (folder / "cni").mkdir()
    (folder / "cni" / "lab.conflist").write_text(json.dumps(CNI_CONFIG))
    (folder / "crun").write_text(
        f'#!/bin/sh\nexec "{root}/usr/bin/crun" --cgroup-manager=disabled "$@"\n'
    )
    (folder / "crun").chmod(0o755)
    config = _CONTAINERD.format(folder=folder, programs=root, pause=images.PAUSE)
    (folder / "containerd.toml").write_text(config)

    def ctr(*arguments, check=True):
        return run("ctr", "--namespace=k8s.io", *arguments, env=environment, check=check)

    with server(
        [root / "usr/bin/containerd", "--config=containerd.toml"],
        folder / "containerd.log",
        lambda: ctr("version", check=False).returncode == 0,
        **environment,
    ):
        for archive in images.ARCHIVES.values():
            ctr("images", "import", archive)
        yield
