"""Argo CD's controller, its repository server and Redis."""

import fcntl
import os
import secrets
import socket
import struct
from contextlib import ExitStack, contextmanager

from tests.lab.control_plane import LOOPBACK
from tests.lab.namespace import Namespace
from tests.lab.node import sandbox
from tests.lab.process import flags, free_port, listens, server
from tests.lab.tools import tool

PROGRAMS = ("argocd", "redis-server")
NAMESPACE = "argocd"
API_VERSION = "argoproj.io/v1alpha1"

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
_FOLDERS = ("PLUGINSOCKFILEPATH", "SSH_DATA_PATH", "TLS_DATA_PATH")
# The first is what Argo CD's own manifests set. The second is its default before 3.0.
_SETTINGS = {
    "resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]",
    "application.resourceTrackingMethod": "label",
}


def bring_up_loopback():
    """The sandbox's network then has that, and nothing else."""
    _require_the_sandbox()
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _require_the_sandbox():
    """The controller's metrics port listens on every address, and no option changes that."""
    assert sandbox.FOLDER_VARIABLE in os.environ, "These tests need `make test-argocd`."


def configure(plane):
    """What Argo CD needs in the cluster before it starts."""
    for kind in ("Application", "AppProject"):
        plane.apply(_crd(kind))
    plane.kubectl("wait", "crd", "--all", "--for=condition=Established")
    ns = Namespace(plane, NAMESPACE)
    meta = {"labels": {"app.kubernetes.io/part-of": "argocd"}}
    key = {"server.secretkey": secrets.token_hex(16)}
    anything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    plane.create(ns.manifest("v1", "ConfigMap", "argocd-cm", meta, data=_SETTINGS))
    plane.create(ns.manifest("v1", "Secret", "argocd-secret", meta, stringData=key))
    plane.create(ns.manifest(API_VERSION, "AppProject", "default", spec=anything))


def _crd(kind):
    """It takes any field. As in the real one, the status is no subresource."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    group, version = API_VERSION.split("/")
    served = {"name": version, "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


@contextmanager
def argocd(plane, folder):
    _require_the_sandbox()
    (folder / "bin").mkdir()
    (folder / "bin" / "helm").symlink_to(tool("helm3"))  # as in Argo CD's image
    environment = {
        "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
        "KUBECONFIG": str(plane.write_kubeconfig(folder / "kubeconfig", namespace=NAMESPACE)),
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
        "ARGOCD_ASK_PASS_SOCK": str(folder / "ask-pass"),
    }
    for name in ("TMPDIR", *(f"ARGOCD_{each}" for each in _FOLDERS)):
        (folder / name).mkdir()
        environment[name] = str(folder / name)
    redis, repos, metrics = free_port(), free_port(), free_port()
    cache = f"--redis={LOOPBACK}:{redis}"
    on_loopback = flags(
        address=LOOPBACK, port=repos, metrics_address=LOOPBACK, metrics_port=free_port()
    )
    controlling = flags(
        repo_server=f"{LOOPBACK}:{repos}", metrics_port=metrics, persist_resource_health="true"
    )
    servers = {
        "redis": ([tool("redis-server"), "--bind", LOOPBACK, "--port", redis, "--save", ""], redis),
        "argocd-repo-server": ([tool("argocd"), cache, *on_loopback], repos),
        "argocd-application-controller": ([tool("argocd"), cache, *controlling], metrics),
    }
    with ExitStack() as stack:
        for name, (command, port) in servers.items():
            log, ready = folder / f"{name}.log", lambda port=port: listens(LOOPBACK, port)
            stack.enter_context(server(command, log, ready, ARGOCD_BINARY_NAME=name, **environment))
        yield
