"""A kubeconfig's `auth-provider: oidc`.

Many issuers accept each refresh token only once, so the next one is saved where kubectl finds it.
"""

import base64
import fcntl
import json
import math
import os
import time
from contextlib import suppress
from dataclasses import replace

import structlog

from reconciler.errors import RaydriftError
from reconciler.kube.kubeconfig import MISSHAPEN, Entry, Settings, find_entry, read_kubeconfig
from reconciler.kube.login import Login
from reconciler.kube.oidc_issuer import cannot_renew, new_tokens
from reconciler.kube.token_store import check_can_save, save_tokens

_FRESH_SECONDS = 20  # more than how early Credentials asks, or it would get the same token back


class OidcLogin:
    def __init__(self, user: Entry) -> None:
        self._user = user
        self._config: Settings = dict(user.settings["auth-provider"]["config"])
        self._file_is_current = user.file.is_file() and os.access(user.file, os.W_OK)

    def __call__(self) -> Login:
        if self._file_is_current and self._is_stale():
            self._refresh_in_file()
        elif self._is_stale() and self._config.get("refresh-token"):
            self._refresh()
        token = self._config.get("id-token")
        if _expiry(token) <= time.time():
            raise cannot_renew("there is no valid id-token, and none could be had")
        return Login(f"Bearer {token}", _expiry(token))

    def _is_stale(self) -> bool:
        return _expiry(self._config.get("id-token")) < time.time() + _FRESH_SECONDS

    def _refresh_in_file(self) -> None:
        file = self._user.file
        with file.open("r+b") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # two commands must not spend the same token
            # kubectl or another command may have renewed the tokens since we read them.
            user = find_entry({file: read_kubeconfig(file)}, "user", self._user.name)
            with suppress(*MISSHAPEN):
                self._config = dict((user or self._user).settings["auth-provider"]["config"])
            if self._is_stale() and self._config.get("refresh-token"):
                check_can_save(self._user)
                self._refresh()

    def _refresh(self) -> None:
        tokens = new_tokens(replace(self._user, settings=self._config))
        rotated = tokens["refresh-token"] != self._config["refresh-token"]
        self._config |= tokens
        if self._file_is_current:
            try:
                save_tokens(self._user, tokens)
            except (OSError, RaydriftError):
                self._file_is_current = False
        if rotated and not self._file_is_current:
            structlog.get_logger().warning(
                "token not saved",
                message="The OIDC issuer replaced the refresh token, but the kubeconfig cannot be "
                "written; make it writable, and log in again.",
            )


def _expiry(token: str | None) -> float:
    """What is not a JWT counts as expired. Checking its signature is the API server's job."""
    try:
        claims = json.loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "=="))
        return float(claims.get("exp", math.inf))
    except MISSHAPEN:
        return 0
