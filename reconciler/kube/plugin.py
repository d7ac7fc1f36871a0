"""Runs a kubeconfig's credential plugin (`exec:`).

The Kubernetes client's own runner copies a plugin's key into a temporary folder, and hides its
prompt unless stdout is a terminal.
"""

import base64
import json
import math
import os
import subprocess
from datetime import datetime
from pathlib import Path

from reconciler.base.errors import RaydriftError
from reconciler.base.text import printable, shorten
from reconciler.kube.kubeconfig import MISSHAPEN, Entry, Settings
from reconciler.kube.login import Login

_CLUSTER_KEYS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
)
_EXTENSION = "client.authentication.k8s.io/exec"


def plugin_login(user: Entry, cluster: Entry) -> Login:
    plugin = user.settings["exec"]
    output = _run(plugin, cluster, user.file.parent)
    try:
        return _parse(output, plugin["apiVersion"])
    except MISSHAPEN:
        raise _failure("bad output") from None


def _run(plugin: Settings, cluster: Entry, folder: Path) -> bytes:
    interactive = os.isatty(0) and plugin.get("interactiveMode") != "Never"
    # With no terminal at all, stderr is a log, and what a plugin prints may hold a secret.
    is_watched = any(map(os.isatty, (0, 1, 2)))
    spec: Settings = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _describe(cluster)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {item["name"]: item["value"] for item in plugin.get("env") or []}
    environment["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
    try:
        done = subprocess.run(  # noqa: S603 - the user's own kubeconfig names the command
            [plugin["command"], *(plugin.get("args") or [])],
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if is_watched else subprocess.DEVNULL,
            cwd=folder,
            env=environment,
            check=False,
        )
    except OSError as error:
        hint = printable(shorten(" ".join(plugin.get("installHint", "").split()), 400))
        raise _failure(f"{error.strerror}: {hint}" if hint else str(error.strerror)) from None
    if done.returncode:
        raise _failure(f"process returned {done.returncode}")
    return done.stdout


def _describe(cluster: Entry) -> Settings:
    described = {key: cluster.settings[key] for key in _CLUSTER_KEYS if key in cluster.settings}
    if ca := cluster.pem("certificate-authority"):
        data = ca if isinstance(ca, bytes) else ca.read_bytes()
        described["certificate-authority-data"] = base64.b64encode(data).decode()
    for extension in cluster.settings.get("extensions") or []:
        if extension["name"] == _EXTENSION:
            described["config"] = extension["extension"]
    return described


def _parse(output: bytes, api_version: str) -> Login:
    reply = json.loads(output)
    status = reply["status"]
    token = (status.get("token") or "").strip()
    certificate, key = status.get("clientCertificateData"), status.get("clientKeyData")
    has_pair = bool(certificate and key)
    if reply["apiVersion"] != api_version or not (token or has_pair):
        raise _failure("bad output")
    expiry = status.get("expirationTimestamp")
    return Login(
        authorization=f"Bearer {token}" if token else "",
        expires=datetime.fromisoformat(expiry).timestamp() if expiry else math.inf,
        certificate=certificate.encode() if has_pair else None,
        key=key.encode() if has_pair else None,
    )


def _failure(cause: str) -> RaydriftError:
    return RaydriftError(
        f"The kubeconfig's credential plugin failed ({cause}); "
        "log in again, and run `kubectl get rayservices` to see its own message."
    )
