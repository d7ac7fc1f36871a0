"""Pieces of a kubeconfig's `user`."""

import base64
import json
import sys

EXEC = "client.authentication.k8s.io/v1"


def plugin(code, **more):
    """A credential plugin that runs this Python code."""
    command = {"command": sys.executable, "args": ["-c", code]}
    return {"exec": {"apiVersion": EXEC, "interactiveMode": "IfAvailable"} | command | more}


def printing(**status):
    reply = json.dumps({"apiVersion": EXEC, "kind": "ExecCredential", "status": status})
    return f"print({reply!r})"


def embedded(file):
    return base64.b64encode(file.read_bytes()).decode()
