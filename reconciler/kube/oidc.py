"""A kubeconfig's `auth-provider: oidc`.

Many issuers accept each refresh token only once, so the next one is saved where kubectl finds it.
"""

import base64
import fcntl
import json
import math
import time
from contextlib import suppress
from dataclasses import replace

from reconciler.base.errors import RaydriftError
from reconciler.kube.kubeconfig import MISSHAPEN, Entry, Settings, find_entry, read_kubeconfig
from reconciler.kube.login import Login
from reconciler.kube.oidc_issuer import cannot_renew, new_tokens
from reconciler.kube.token_store import renew_in_file

_FRESH_SECONDS = 20  # more than how early Credentials asks, or it would get the same token back


class OidcLogin:
    def __init__(self, user: Entry) -> None:
        self._user = user
        self._config: Settings = dict(user.settings["auth-provider"]["config"])

    def __call__(self) -> Login:
        if self._is_stale():
            try:
                self._refresh()
            except OSError as error:
                if _expiry(self._config.get("id-token")) <= time.time():
                    raise RaydriftError(
                        "The kubeconfig's OIDC token has expired, and was not renewed because the "
                        f"new one could not be saved ({error.strerror}). Make the kubeconfig a "
                        "file that can be written, or renew the token where it comes from."
                    ) from None
        token = self._config.get("id-token")
        if _expiry(token) <= time.time():
            raise cannot_renew("there is no valid id-token, and none could be had")
        return Login(f"Bearer {token}", _expiry(token))

    def _is_stale(self) -> bool:
        return _expiry(self._config.get("id-token")) < time.time() + _FRESH_SECONDS

    def _refresh(self) -> None:
        """Raises OSError, before any token is spent, if the file cannot be written."""
        file = self._user.file
        if not file.is_file():  # such as a pipe
            raise OSError(0, "it is not a regular file")
        with file.open("r+b") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # two commands must not spend the same token
            # kubectl or another command may have renewed the tokens since we read them.
            user = find_entry({file: read_kubeconfig(file)}, "user", self._user.name)
            with suppress(*MISSHAPEN):
                self._config = dict((user or self._user).settings["auth-provider"]["config"])
            if self._is_stale() and self._config.get("refresh-token"):
                provider = replace(self._user, settings=self._config)
                self._config |= renew_in_file(self._user, lambda: new_tokens(provider))


def _expiry(token: str | None) -> float:
    """What is not a JWT counts as expired. Checking its signature is the API server's job."""
    try:
        claims = json.loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "=="))
        return float(claims.get("exp", math.inf))
    except MISSHAPEN:
        return 0
