"""Finds the server and credentials the way kubectl does."""

import logging
import os
import re
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from kubernetes import client, config
from kubernetes.config import incluster_config, kube_config

from reconciler.errors import RaydriftError
from reconciler.text import printable, quote

_TOKEN_REUSE_SECONDS = 30
_SHARED_MEMORY = "/dev/shm"  # noqa: S108 - only as the parent of a private folder
_MISSHAPEN = (AttributeError, KeyError, TypeError)  # how the client meets YAML of the wrong shape


class Credentials:
    def __init__(self, configuration: Any, namespace: str) -> None:  # noqa: ANN401 - untyped
        self.configuration = configuration
        self.namespace = namespace  # the context's or the pod's
        self.server = urlsplit(configuration.host).netloc.rpartition("@")[2]
        self.tls = _tls_context(configuration)
        self._lock = threading.Lock()
        self._headers: dict[str, str] = {}
        self._reuse_until = 0.0

    def headers(self) -> dict[str, str]:
        """Kept for a while: near a token's expiry the client runs its plugin on every call."""
        with self._lock:
            if time.monotonic() >= self._reuse_until:
                with _plugin_failures():
                    setting = self.configuration.auth_settings().get("BearerToken")
                token = setting["value"].strip() if setting and setting["value"] else ""
                if not (token.isascii() and token.isprintable()):
                    raise RaydriftError("The token has characters that no token has; renew it.")
                self._headers = {"Authorization": token} if token else {}
                self._reuse_until = time.monotonic() + _TOKEN_REUSE_SECONDS
            return self._headers


def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    if kubeconfig and not _exists(kubeconfig):
        raise RaydriftError(f"The kubeconfig {quote(kubeconfig)} does not exist; check the path.")
    search = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    if any(map(_exists, search.split(os.pathsep))):
        return _from_kubeconfig(search, context)
    if context or "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise RaydriftError(
            "No Kubernetes credentials were found; pass --kubeconfig, set KUBECONFIG, "
            "or run in a pod with a service account."
        )
    return _from_pod()


def _exists(path: str) -> bool:
    """Not with pathlib, which raises if the user has no home or may not enter it."""
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def _from_pod() -> Credentials:
    configuration = client.Configuration()
    try:
        config.load_incluster_config(configuration)
        namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
        name = namespace.read_text().strip() if namespace.exists() else "default"
        return Credentials(configuration, name)
    except (config.ConfigException, OSError):
        raise RaydriftError(
            "The pod has no usable service account credentials; "
            "set automountServiceAccountToken: true."
        ) from None


def _from_kubeconfig(search: str, context: str | None) -> Credentials:
    configuration = client.Configuration()
    # Errors are reworded: the client's own quote the kubeconfig, tokens and all.
    try:
        merged = kube_config.KubeConfigMerger(search)
        # With several files the client takes the last current-context, but kubectl the first.
        currents = (file.get("current-context") for file in merged.config_files.values())
        context = context or next(filter(None, currents), None)
        if context not in [entry["name"] for entry in merged.config["contexts"]]:
            problem = f"has no context {quote(context)}" if context else "has no current context"
            raise RaydriftError(f"The kubeconfig {problem}; choose one with --context.")
        # Embedded keys become files. They are loaded and removed at once, so none can linger.
        with _folder_for_keys() as folder, _plugin_failures():
            loader = kube_config.KubeConfigLoader(
                merged.config, context, config_base_path=None, temp_file_path=folder
            )
            loader.load_and_set(configuration)
            namespace = loader.current_context["context"].get("namespace")
            if not urlsplit(configuration.host).netloc or not hasattr(loader, "host"):
                raise config.ConfigException("no server")
            return Credentials(configuration, namespace or "default")
    except (config.ConfigException, yaml.YAMLError, OSError, ValueError, *_MISSHAPEN) as error:
        raise RaydriftError(
            f"The kubeconfig {quote(search)} cannot be used ({_flaw(error)}); "
            "check it with `kubectl config view`."
        ) from None


def _folder_for_keys() -> tempfile.TemporaryDirectory[str]:
    """In memory if possible, which also works in a container with a read-only root."""
    usable = os.access(_SHARED_MEMORY, os.W_OK)
    return tempfile.TemporaryDirectory(prefix="raydrift-", dir=_SHARED_MEMORY if usable else None)


def _flaw(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"broken YAML on line {error.problem_mark.line + 1}"
    if isinstance(error, ssl.SSLError):
        return "a certificate or key is not valid"
    if isinstance(error, OSError):
        return str(error.strerror)
    safe = re.search(r"Expected (key|object with name) \S+|File does not exist: .*", str(error))
    return printable(safe[0]) if safe else "it is incomplete"


@contextmanager
def _plugin_failures() -> Iterator[None]:
    """When a credential plugin fails, the client only logs it and goes on anonymously."""
    failures: list[str] = []

    def catch(record: logging.LogRecord) -> bool:
        failures.append(record.getMessage())
        return False

    logging.root.addFilter(catch)
    try:
        yield
    finally:
        logging.root.removeFilter(catch)
    if failures:
        safe = re.search(r"process returned -?\d+|No such file or directory", failures[0])
        raise RaydriftError(
            f"The kubeconfig's credential plugin failed ({safe[0] if safe else 'bad output'}); "
            "log in again, and run `kubectl get rayservices` to see its own message."
        )


def _tls_context(configuration: Any) -> ssl.SSLContext:  # noqa: ANN401 - untyped
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # Python 3.13 demands extensions that older CAs lack. Chain and name are still checked.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    return context
