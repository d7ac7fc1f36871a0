"""Runs a kubeconfig's credential plugin, its `exec`.

The Kubernetes client goes on as an anonymous user if the plugin fails, and drops a certificate that
comes with a token. It also hides the prompt if stdout is piped, as in `raydrift adopt | kubectl`.
"""

import base64
import json
import math
import os
import subprocess
from dataclasses import dataclass, field
from datetime import datetime

from reconciler.base.errors import RaydriftError
from reconciler.kube.kubeconfig import MISSHAPEN, Context, Settings, read_pem
from reconciler.net.tls import Certificate


@dataclass(frozen=True, slots=True)
class Granted:
    """A token, a client certificate, or both."""

    token: str | None = field(repr=False)
    certificate: Certificate | None
    expires: float  # Unix time


def run_plugin(context: Context) -> Granted:
    try:
        return _granted(_exec_credential(context))
    except (subprocess.CalledProcessError, OSError, *MISSHAPEN):
        raise RaydriftError(
            "The kubeconfig's credential plugin failed; log in again, and run "
            "`kubectl get rayservices` to see its own message."
        ) from None


def _exec_credential(context: Context) -> Settings:
    """Runs the plugin, and returns the `status` of its ExecCredential."""
    plugin, interactive = context.user.settings["exec"], os.isatty(2)  # stderr
    spec: Settings = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context)
    question = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: each["value"] for each in plugin.get("env") or []}
    output = subprocess.check_output(  # noqa: S603 - the user's own kubeconfig names it
        [plugin["command"], *(plugin.get("args") or [])],
        cwd=context.user.file.parent,
        env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(question)},
        stderr=None if interactive else subprocess.DEVNULL,  # so that no secret reaches a log
    )
    answer = json.loads(output)
    if answer["apiVersion"] != plugin["apiVersion"]:
        raise ValueError("an answer in another version")
    return dict(answer["status"])


def _cluster_info(context: Context) -> Settings:
    info = {key: value for key, value in context.cluster.settings.items() if value}
    if ca := read_pem(context.cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(ca).decode()
    for each in info.get("extensions", []):
        if each["name"] == "client.authentication.k8s.io/exec":
            info["config"] = each["extension"]
    return info


def _granted(status: Settings) -> Granted:
    token, certificate, expiry = status.get("token"), None, status.get("expirationTimestamp")
    if status.get("clientCertificateData") or not token:
        chain, key = status["clientCertificateData"], status["clientKeyData"]
        certificate = Certificate(chain.encode(), key.encode())
    expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    return Granted(token, certificate, expires)
