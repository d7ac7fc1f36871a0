"""The node's programs, unpacked into .cache so that the machine's own stay as they are."""

import os
import platform

from tests.lab import debian
from tests.lab.tools import TOOLS, cached, tool

_PACKAGES = ("containerd", "crun", "containernetworking-plugins", "iproute2", "iptables")
_TOOLS = (
    *("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"),
    *("kube-proxy", "coredns", "kubectl", "helm3", "helm4", "prometheus-pushgateway"),
)


def fetch_all():
    root()
    for name in _TOOLS:
        tool(name)


def root():
    def unpack(folder):
        debian.unpack_with_libraries(_PACKAGES, folder, TOOLS / "apt")
        for family in ("iptables", "ip6tables"):  # links that only an install would make
            for suffix in ("", "-save", "-restore"):
                (folder / "usr/sbin" / f"{family}{suffix}").symlink_to("xtables-nft-multi")

    return cached("node-packages", unpack)


def environment():
    """Under which those programs find each other and their libraries."""
    folder, libraries = root(), f"lib/{platform.machine()}-linux-gnu"
    path = [folder / name for name in ("usr/bin", "usr/sbin", "bin", "sbin")]
    return {
        "PATH": os.pathsep.join([*map(str, path), os.environ["PATH"], "/usr/sbin"]),
        "LD_LIBRARY_PATH": f"{folder}/usr/{libraries}:{folder}/{libraries}",
        "XTABLES_LIBDIR": f"{folder}/usr/{libraries}/xtables",
    }
