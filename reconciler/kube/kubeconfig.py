"""Finds and merges kubeconfig files, and picks a context from them.

The Kubernetes client's own reader differs from kubectl's: it rejects an empty file, and lets the
last current-context win, which would aim a command at another cluster.
"""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from reconciler.base.errors import RaydriftError
from reconciler.base.text import quote

Settings = dict[str, Any]
# How YAML of the wrong shape shows itself. These errors' own words may quote a token.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True, slots=True)
class Entry:
    """A named cluster, user or context."""

    name: str
    file: Path
    settings: Settings = field(repr=False)


@dataclass(frozen=True, slots=True)
class Context:
    name: str
    cluster: Entry
    user: Entry
    namespace: str


def read_kubeconfigs(explicit: str | None) -> dict[Path, Settings]:
    """Reads the kubeconfigs in order of precedence. Only one that is `explicit` must exist."""
    search = os.environ.get("KUBECONFIG") or "~/.kube/config"
    names = [explicit] if explicit else search.split(os.pathsep)
    # Not with pathlib, which raises if the user has no home or may not enter it.
    expanded = map(os.path.expanduser, names)
    files = [Path(name).absolute() for name in filter(os.path.exists, expanded)]
    if explicit and not files:
        raise RaydriftError(f"The kubeconfig {quote(explicit)} does not exist; check the path.")
    documents = {file: read_kubeconfig(file) for file in files}
    return {file: document for file, document in documents.items() if document or explicit}


def read_kubeconfig(file: Path) -> Settings:
    try:
        return dict(yaml.safe_load(file.read_bytes()) or {})
    except OSError as error:
        raise unusable(file, str(error.strerror)) from None
    except yaml.MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise unusable(file, f"broken YAML{where}") from None
    except (yaml.YAMLError, *MISSHAPEN):
        raise unusable(file, "it is incomplete") from None


def choose_context(documents: Mapping[Path, Settings], name: str | None) -> Context:
    currents = (document.get("current-context") for document in documents.values())
    name = name or next(filter(None, currents), None)
    context = find_entry(documents, "context", name)
    if not context:
        problem = f"has no context {quote(name)}" if name else "has no current context"
        raise RaydriftError(f"The kubeconfig {problem}; choose one with --context.")
    cluster = find_entry(documents, "cluster", context.settings.get("cluster"))
    if not cluster:
        raise unusable(context.file, f"the cluster of context {quote(context.name)} is missing")
    user = find_entry(documents, "user", context.settings.get("user"))
    anonymous = Entry("", context.file, {})
    namespace = context.settings.get("namespace") or "default"
    return Context(context.name, cluster, user or anonymous, namespace)


def find_entry(documents: Mapping[Path, Settings], kind: str, name: str | None) -> Entry | None:
    """Finds the first entry with this name. Entries in several files are not merged key by key."""
    for file, document in documents.items():
        for item in document.get(f"{kind}s") or []:
            if name and item.get("name") == name:
                return Entry(name, file, item.get(kind) or {})
    return None


def read_pem(entry: Entry, name: str) -> bytes | None:
    """Reads a certificate or key from `NAME-data`, or else from the file that `NAME` gives."""
    if embedded := entry.settings.get(f"{name}-data"):
        pem = base64.b64decode(embedded)
    elif file := entry.settings.get(name):
        try:
            pem = Path(os.path.normpath(entry.file.parent / file)).read_bytes()
        except OSError:  # its "name" may be a key
            raise unusable(
                entry.file, "a certificate or key file is missing or unreadable"
            ) from None
    else:
        return None
    if b"-----BEGIN" not in pem:  # an empty CA must not come to mean the system's CAs
        raise unusable(entry.file, f"its {name} is not valid PEM")
    return pem


def unusable(file: Path | str, flaw: str) -> RaydriftError:
    return RaydriftError(
        f"The kubeconfig {quote(str(file))} cannot be used ({flaw}); "
        "check it with `kubectl config view`."
    )
