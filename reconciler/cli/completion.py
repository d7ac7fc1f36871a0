"""The names that a shell offers, from the cluster that the words typed so far lead to."""

import time
from collections.abc import Mapping
from typing import Any

from reconciler.base.deadline import Deadline, out_of_time
from reconciler.base.errors import RaydriftError
from reconciler.cli.access import Access
from reconciler.cli.connection import connect
from reconciler.kube.resources import SERVICES, Json, Resource

_SECONDS = 5
_NAMESPACES = Resource("namespaces")


def live_names(typed: Mapping[str, Any], *, namespaces: bool) -> list[str]:
    """Lists the names of namespaces or of services. A failure silently gives an empty list."""
    access = Access(
        typed.get("kubeconfig"),
        typed.get("context"),
        typed.get("namespace") or (),
        _SECONDS,
        typed.get("selector"),
        bool(typed.get("all_namespaces")),
    )
    deadline = Deadline(time.monotonic() + _SECONDS, out_of_time(_SECONDS))

    def name(raw: Json) -> str:
        return str(raw["metadata"]["name"])

    def ask() -> list[str]:
        reader, scope = connect(access, deadline)
        list_names = reader.once(deadline).api.list_metadata
        if namespaces:
            return list_names(_NAMESPACES, None, name, None)
        return [
            n
            for each in scope.namespaces
            for n in list_names(SERVICES, each, name, access.selector)
        ]

    try:
        return sorted(set(deadline.call(ask)))
    except RaydriftError:
        return []
