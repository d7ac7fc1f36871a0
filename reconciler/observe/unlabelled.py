"""Explains a service that is not found because only its ConfigMap has the label."""

from collections.abc import Iterable
from dataclasses import replace

from reconciler.base.errors import RaydriftError
from reconciler.base.threads import side_by_side
from reconciler.kube.api import Api
from reconciler.kube.resources import CONFIGMAPS, SERVICES, Json
from reconciler.model.snapshot import Key
from reconciler.observe.decode import decode_key
from reconciler.observe.fleet import FleetReader
from reconciler.observe.scope import Scope
from reconciler.rules.annotations import DEFAULT_SELECTOR, ENABLED
from reconciler.spec.annotations import read_settings

_MOST_SECONDS, _MOST_NAMESPACES = 3, 20  # only advice rests on these reads


def not_found(reader: FleetReader, scope: Scope, found: Iterable[Key]) -> list[str]:
    """Gives a sentence for each name that none of these services has. Only those cost a request."""
    if not (absent := scope.absent(found)):
        return []
    scope = replace(scope, names=absent)
    return scope.not_found((), reader.selector, lacking_the_label(reader, scope))


def lacking_the_label(reader: FleetReader, scope: Scope) -> dict[Key, str]:
    """Gives advice for each service that has no label, although its ConfigMap has."""
    if reader.selector != DEFAULT_SELECTOR:
        return {}
    api = reader.api.briefly(_MOST_SECONDS)
    namespaces = list(scope.places)[:_MOST_NAMESPACES]
    results = side_by_side(
        lambda each: _unlabelled_services(api, each), namespaces, lambda _: None, api.deadline
    )
    return {
        service: (
            f"ConfigMap {configmap} has the label `{DEFAULT_SELECTOR}`, but RayService {service} "
            f"lacks it: run `kubectl label rayservice {service.name} -n {service.namespace} "
            f"{DEFAULT_SELECTOR}`."
        )
        for pairs in results.values()
        if not isinstance(pairs, RaydriftError)
        for service, configmap in pairs
    }


def _unlabelled_services(api: Api, namespace: str | None) -> list[tuple[Key, Key]]:
    """Lists the unlabelled services whose ConfigMap has the label, each with that ConfigMap."""
    labelled = set(api.list_metadata(CONFIGMAPS, namespace, decode_key, DEFAULT_SELECTOR))

    def pair(raw: Json) -> tuple[Key, Key] | None:
        key, meta = decode_key(raw), raw["metadata"]
        labels = meta.get("labels") or {}
        settings = read_settings(key.name, meta.get("annotations") or {}, labels)
        configmap = Key(key.namespace, settings.configmap)
        return (key, configmap) if configmap in labelled and ENABLED not in labels else None

    pairs = api.list_metadata(SERVICES, namespace, pair, None) if labelled else []
    return list(filter(None, pairs))
