"""Tells whether manifests have become the live objects. It reads only those, each by its name."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reconciler.base.text import printable, shorten, some_of
from reconciler.kube.resources import SERVICES, Json
from reconciler.model.desired import Spec
from reconciler.model.snapshot import Key, Service
from reconciler.observe.differences import differing_paths
from reconciler.observe.fleet import FleetReader
from reconciler.observe.kuberay.applying import Application
from reconciler.observe.kuberay.structs import round_trip
from reconciler.observe.preview import Manifests, PreviewReader
from reconciler.rules.annotations import PREFIX, usual_configmap

# Other labels and annotations change no worker, and Helm, Argo CD and Flux rewrite some of them.
_HEEDED = (PREFIX, "ray.io/", "kueue.x-k8s.io/")
_CONFIG = "rayClusterConfig"
# What Go or the CRD fills in outside the cluster config. The server may not give its schema.
_FILLED_IN = {"targetPort": 0, "protocol": "TCP", "maxSurgePercent": 100}


def services_reached(preview: PreviewReader, manifests: Manifests) -> list[Service]:
    """Only a spec whose user is neither in the manifests nor its namesake costs a whole list."""
    found: list[Service] = []
    for namespace in manifests.namespaces:
        specs = {
            key
            for key, configmap in manifests.configmaps.items()
            if key.namespace == namespace and (configmap.meant_as_spec or configmap.labelled)
        }
        names = {key.name for key in manifests.services if key.namespace == namespace}
        names |= {key.name.removesuffix(usual_configmap("")) for key in specs}
        here = preview.services(namespace, frozenset(names)) if names else []
        if specs - {service.configmap for service in here}:
            here = preview.reached(namespace)
        found += here
    return found


@dataclass(frozen=True, slots=True)
class Arrival:
    manifests: Manifests
    schema: Json | None  # of a RayService's spec, by the installed CRD

    def awaited(self, reader: FleetReader, service: Service) -> Iterator[str]:
        """A sentence for each of the service's manifests that is not the live one."""
        if manifest := self.manifests.services.get(service.key):
            namespace, name = service.key
            live = reader.api.list_all(SERVICES, namespace, lambda raw: raw, None, name)
            where = f"{manifest.file}:{manifest.line}"
            if not live or "deletionTimestamp" in live[0]["metadata"]:
                yield f"{where} is not applied: there is no such RayService yet."
            elif paths := list(self._differences(live[0], manifest.raw)):
                yield f"{where} is not applied: the live RayService differs in {_listed(paths)}."
        if service.configmap and service.configmap in self.manifests.configmaps:
            yield from self._configmap(reader, service.configmap)

    def _configmap(self, reader: FleetReader, key: Key) -> Iterator[str]:
        manifest, live = self.manifests.configmaps[key], reader.configmap(key)
        where = f"{manifest.file}:{manifest.line}"
        if live is None:
            yield f"{where} is not applied: there is no ConfigMap {key.name} yet."
        elif _meaning(live) != _meaning(manifest.read().spec):
            yield f"{where} is not applied: the live ConfigMap {key.name} has another spec."

    def _differences(self, live: Json, manifest: Json) -> Iterator[str]:
        """What applying it would still change."""
        applied = Application.of(manifest, live, self.schema).result
        for part in ("labels", "annotations"):
            old, new = (_heeded(each["metadata"].get(part) or {}) for each in (live, applied))
            yield from differing_paths(old, new, f"metadata.{part}")
        yield from differing_paths(_plain(live.get("spec") or {}), _plain(applied["spec"]), "spec")


def _meaning(spec: Spec) -> object:
    groups = {group.name: (group.counts, group.hosts) for group in spec.groups}
    return groups, [error.cause for error in spec.errors]


def _heeded(entries: Json) -> Json:
    return {key: value for key, value in entries.items() if key.startswith(_HEEDED)}


def _plain(spec: Json) -> Json:
    """The same before and after the operator has written the service back."""
    rest: Json = _without_blanks({key: value for key, value in spec.items() if key != _CONFIG})
    return rest | {_CONFIG: round_trip(spec.get(_CONFIG) or {})}


def _without_blanks(value: Any) -> Any:  # noqa: ANN401 - JSON
    """Go drops `false` and empty text, and adds empty objects. A zero has a meaning."""
    if isinstance(value, list):
        return [_without_blanks(each) for each in value]
    if not isinstance(value, dict):
        return value
    inner = ((key, _without_blanks(each)) for key, each in value.items())
    return {k: v for k, v in inner if (v or type(v) is int) and v != _FILLED_IN.get(k)}


def _listed(paths: list[str]) -> str:
    return some_of([printable(shorten(path, 200)) for path in paths], ", ")
