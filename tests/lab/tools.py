"""Finds each program in KUBEBUILDER_ASSETS or on PATH, or else downloads it into .cache."""

import asyncio
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab import debian

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".cache" / "tools"

CONDA = {
    "etcd": "etcd=3.4",
    "kube-apiserver": "kubernetes-server=1.34",
    "kube-controller-manager": "kubernetes-server=1.34",
    "kubectl": "kubernetes-client=1.34",
    "helm3": "kubernetes-helm=3",
    "helm4": "kubernetes-helm=4",
    "python3.9": "python=3.9",  # the oldest that the chart's hook script runs on
}
# Only the real node, the operator and Argo CD need these, so `make test` does not download them.
CONDA_ON_DEMAND = {
    "kube-scheduler": "kubernetes-server=1.34",
    "kubelet": "kubernetes-node=1.34",
    "kube-proxy": "kubernetes-node=1.34",
    "coredns": "coredns",
    "go": "go-nocgo",
    "argocd": "argocd-cli=3.4",
    "redis-server": "redis-server=8",
}
DEBIAN = {
    "prometheus-pushgateway": "prometheus-pushgateway",
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-alertmanager": "prometheus-alertmanager",
}


@functools.cache
def tool(name):
    # A `python3.9` on PATH is often a shim of pyenv's, which fails unless that version is chosen.
    return (not name.startswith("python") and _installed(name)) or downloaded(name)


def downloaded(name):
    from_conda = (CONDA | CONDA_ON_DEMAND).get(name)
    package = from_conda or DEBIAN[name]

    def download(folder):
        if from_conda:
            command = [sys.executable, "-m", "tests.lab.tools", "--conda", package, folder]
            subprocess.run(command, check=True, cwd=ROOT)
        else:
            debian.unpack(package, folder, TOOLS / "apt")
            if name == "prometheus-alertmanager":
                debian.relocate(folder / "usr/bin" / name, "/usr/share/prometheus/alertmanager")

    folder = cached(package.replace("=", "-"), download)
    return folder / ("bin" if from_conda else "usr/bin") / name.rstrip("34")


def cached(name, fill):
    """A folder in .cache that `fill` has filled, once and to the end."""
    folder = TOOLS / name
    if not (folder / "ready").exists():
        print(f"Fetching {name}", file=sys.stderr, flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / "ready").touch()
    return folder


def _installed(name):
    path = os.pathsep.join(filter(None, map(os.environ.get, ["KUBEBUILDER_ASSETS", "PATH"])))
    for spelling in (name, name.removeprefix("prometheus-").rstrip("34")):
        found = shutil.which(spelling, path=path)
        if found and (not name.startswith("helm") or _helm_major(found) == name[-1]):
            return Path(found)
    return None


def _helm_major(helm):
    version = subprocess.run([helm, "version", "--short"], capture_output=True, check=False)
    return version.stdout.decode()[1:2]


async def _install_from_conda_forge(package, folder):
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"  {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr, flush=True)
    await install(records, folder, cache_dir=TOOLS / "conda" / "pkgs", show_progress=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--conda"]:
        os.environ["RATTLER_CACHE_DIR"] = str(TOOLS / "conda")
        asyncio.run(_install_from_conda_forge(*sys.argv[2:]))
        os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
    for each in (*CONDA, *DEBIAN):
        tool(each)
