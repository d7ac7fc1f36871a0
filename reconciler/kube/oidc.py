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
    if _needs_renewal(user):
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
    """Has kubectl renew the tokens, and returns the user's entry with the new ones.

    Many issuers accept a refresh token only once. So if the new tokens could not be saved, this
    raises OSError before the old one is spent.
    """
    if not user.file.is_file():  # such as a pipe
        raise OSError(0, "It is not a regular file")
    with user.file.open("r+b") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # two commands must not spend the same token
        if _needs_renewal(_read_again(user)):
            for file in files:
                _check_writable(file)
            command = ["kubectl", f"--context={context}", "get", "--raw=/version"]
            environment = os.environ | {"KUBECONFIG": os.pathsep.join(map(str, files))}
            with suppress(FileNotFoundError):
                subprocess.run(command, env=environment, input=b"", capture_output=True)  # noqa: PLW1510, S603
        return _read_again(user)


def _check_writable(file: Path) -> None:
    """Checks that the file can be locked and saved, since kubectl spends the token first."""
    lock = file.with_name(f"{file.name}.lock")
    lock.touch(exist_ok=False)
    try:
        lock.write_bytes(bytes(_ROOM_FOR_TOKENS))
    finally:
        lock.unlink()


def _read_again(user: Entry) -> Entry:
    """Rereads the user's entry, since kubectl or another command may have renewed the tokens."""
    document = read_kubeconfig(user.file) if user.file.is_file() else {}
    return find_entry({user.file: document}, "user", user.name) or user


def _needs_renewal(user: Entry) -> bool:
    return _expiry(user) < time.time() + _KUBECTL_RENEWS_WITHIN


def _id_token(user: Entry) -> str:
    return str(user.settings["auth-provider"]["config"].get("id-token") or "")


def _expiry(user: Entry) -> float:
    """Reads when the ID token expires. It does not verify the token, which the API server does."""
    try:
        _, claims, _ = _id_token(user).split(".")
        return float(json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp", math.inf))
    except MISSHAPEN:
        return 0
