"""What turns a control plane into a cluster with nodes."""

import json
from contextlib import ExitStack, contextmanager

from tests.lab.control_plane import controller_manager
from tests.lab.node import images, programs
from tests.lab.node.network import NODE_ADDRESS, NODE_NAME, NODES, POD_RANGE, cni_config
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
# The kubelet, containerd and the CNI plugins use these whatever they are told, so each node has
# a mount namespace with its own.
_OWN_FOLDERS = "/run /var/lib/kubelet /var/lib/cni /var/log/pods /var/log/containers"
_WITH_OWN_FOLDERS = (
    f"for each in {_OWN_FOLDERS}; do mkdir -p $each; mount -t tmpfs tmpfs $each; done; "
    'mount --make-rshared /; exec "$@"'
)


@contextmanager
def cluster(plane):
    """With one node."""
    folder, access = plane.folder, f"--kubeconfig={plane.kubeconfig}"
    (folder / "Corefile").write_text(
        f".:53 {{\nkubernetes cluster.local {{\nkubeconfig {plane.kubeconfig} lab\nttl 2\n}}\n}}\n"
    )
    daemons = {
        "kube-scheduler": [access, *flags(leader_elect="false", secure_port=0)],
        "kube-proxy": [
            access,
            *flags(cluster_cidr=POD_RANGE, oom_score_adj=0),
            *flags(conntrack_max_per_core=0),  # the table's size is the whole machine's
        ],
        "coredns": ["-conf=Corefile"],
    }
    with ExitStack() as stack:
        stack.enter_context(controller_manager(plane, "*"))
        for name, arguments in daemons.items():
            command, log = [tool(name), *arguments], folder / f"{name}.log"
            stack.enter_context(server(command, log, **programs.environment()))
        stack.enter_context(node(plane, NODE_NAME))
        wait_until(lambda: listens(NODE_ADDRESS, 53), "DNS")
        yield


@contextmanager
def node(plane, name):
    folder = plane.folder / name
    folder.mkdir()
    ports = {"port": 10250 + 100 * NODES.index(name), "healthzPort": 0}
    (folder / "kubelet.json").write_text(json.dumps(_KUBELET | ports))
    arguments = flags(
        kubeconfig=plane.kubeconfig,
        config=folder / "kubelet.json",
        hostname_override=name,
        node_ip=NODE_ADDRESS,
    )
    with _containerd(folder) as beside_it:
        kubelet = [*beside_it, tool("kubelet"), *arguments]
        with server(kubelet, folder / "kubelet.log", **programs.environment()):
            wait_until(lambda: _takes_pods(plane, name), name, seconds=180, every=0.5)
            yield


def _takes_pods(plane, name):
    found = plane.get(f"/api/v1/nodes/{name}")
    conditions = found["status"].get("conditions", []) if found else []
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    return ready and not found["spec"].get("taints")


@contextmanager
def _containerd(folder):
    """Gives the words that run a program in its mount namespace."""
    root, environment = programs.root(), programs.environment()
    (folder / "cni").mkdir()
    (folder / "cni" / "lab.conflist").write_text(json.dumps(cni_config(folder.name)))
    (folder / "crun").write_text(
        f'#!/bin/sh\nexec "{root}/usr/bin/crun" --cgroup-manager=disabled "$@"\n'
    )
    (folder / "crun").chmod(0o755)
    config = _CONTAINERD.format(folder=folder, programs=root, pause=images.PAUSE)
    (folder / "containerd.toml").write_text(config)
    command = ["unshare", "--mount", "sh", "-ec", _WITH_OWN_FOLDERS, "sh"]
    command += [root / "usr/bin/containerd", "--config=containerd.toml"]
    with server(command, folder / "containerd.log", **environment) as process:
        beside_it = ["nsenter", "--mount", f"--target={process.pid}"]

        def ctr(*arguments, check=True):
            words = *beside_it, "ctr", "--namespace=k8s.io", *arguments
            return run(*words, env=environment, check=check)

        wait_until(lambda: ctr("version", check=False).returncode == 0, "containerd", seconds=120)
        for archive in images.ARCHIVES.values():
            ctr("images", "import", archive)
        yield beside_it
