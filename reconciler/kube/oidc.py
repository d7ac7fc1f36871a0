"""The login of `auth-provider: oidc`, which kubectl renews and saves.

The Kubernetes client would send the refresh token to an issuer without checking its certificate.
"""

import base64
import fcntl
import json
import math
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from reconciler.base.errors import RaydriftError
from reconciler.kube.kubeconfig import MISSHAPEN, Context, Entry, find_entry, read_kubeconfig
from reconciler.kube.loader import Login, kubeconfig_login

_KUBECTL_RENEWS_WITHIN = 10  # seconds of a token's end
_ROOM_FOR_TOKENS = 64 << 10  # an ID token with hundreds of groups has a quarter of this


def oidc_login(context: Context, files: Sequence[Path]) -> Login:
    user = _read_again(context.user)
    if _is_due(user):
        try:
            user = _renewed(user, context.name, files)
        except OSError as error:
            if _expiry(user) <= time.time():
                raise RaydriftError(
                    "The kubeconfig's OIDC token has expired, and was not renewed because the new "
                    f"one could not be saved ({error.strerror}: {error.filename or user.file}). "
                    "Make the kubeconfig and its folder writable, and remove any old lock file."
                ) from None
    if _expiry(user) <= time.time():
        raise RaydriftError(
            "The kubeconfig's OIDC token has expired, and kubectl did not renew it; run "
            "`kubectl get rayservices` to see why, or log in again."
        )
    user_with_token = replace(user, settings={**user.settings, "auth-provider": None})
    user_with_token.settings["token"] = _id_token(user)
    return replace(kubeconfig_login(replace(context, user=user_with_token)), expires=_expiry(user))


def _renewed(user: Entry, context: str, files: Sequence[Path]) -> Entry:
    """Many issuers accept a refresh token once, so OSError is raised before it is spent."""
    if not user.file.is_file():  # such as a pipe
        raise OSError(0, "It is not a regular file")
    with user.file.open("r+b") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # two commands must not spend the same token
        if _is_due(_read_again(user)):
            for file in files:
                _try_to_lock(file)
            command = ["kubectl", f"--context={context}", "get", "--raw=/version"]
            environment = os.environ | {"KUBECONFIG": os.pathsep.join(map(str, files))}
            with suppress(FileNotFoundError):
                subprocess.run(command, env=environment, input=b"", capture_output=True)  # noqa: PLW1510, S603
        return _read_again(user)


def _try_to_lock(file: Path) -> None:
    """kubectl locks each file like this, but only once it has spent the token."""
    lock = file.with_name(f"{file.name}.lock")
    lock.touch(exist_ok=False)
    try:
        lock.write_bytes(bytes(_ROOM_FOR_TOKENS))
    finally:
        lock.unlink()


def _read_again(user: Entry) -> Entry:
    """kubectl or another command may have renewed the tokens."""
    document = read_kubeconfig(user.file) if user.file.is_file() else {}
    return find_entry({user.file: document}, "user", user.name) or user


def _is_due(user: Entry) -> bool:
    return _expiry(user) < time.time() + _KUBECTL_RENEWS_WITHIN


def _id_token(user: Entry) -> str:
    return str(user.settings["auth-provider"]["config"].get("id-token") or "")


def _expiry(user: Entry) -> float:
    """Only the API server checks the token; this is for knowing when to renew it."""
    try:
        _, claims, _ = _id_token(user).split(".")
        return float(json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", math.inf))
    except MISSHAPEN:
        return 0
