"""Tells whether manifests have become the live objects."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from reconciler.base.errors import RaydriftError
from reconciler.base.text import printable, shorten, some_of
from reconciler.base.threads import side_by_side
from reconciler.kube.resources import SERVICES, Json
from reconciler.model.desired import Spec
from reconciler.model.snapshot import Key, Service
from reconciler.observe.decode import decode_revision
from reconciler.observe.differences import differing_paths
from reconciler.observe.fleet import FleetReader
from reconciler.observe.kuberay.applying import Application
from reconciler.observe.kuberay.structs import round_trip
from reconciler.observe.manifests import Manifests
from reconciler.observe.named import FEW, list_named
from reconciler.observe.preview import PreviewReader
from reconciler.rules.annotations import PREFIX, usual_configmap

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

# Other labels and annotations change no worker, and Helm, Argo CD and Flux rewrite some of them.
_RELEVANT_PREFIXES = (PREFIX, "ray.io/", "kueue.x-k8s.io/")
_CONFIG = "rayClusterConfig"
_DELETED = ["metadata.deletionTimestamp"]  # the only difference that then matters
# What Go or the CRD fills in outside the cluster config. The server may not give its schema.
_FILLED_IN = {"targetPort": 0, "protocol": "TCP", "maxSurgePercent": 100}


def services_reached(
    preview: PreviewReader, manifests: Manifests, *, at_once: bool
) -> list[Service]:
    """Finds the services that the manifests touch.

    It lists all services only for a spec that belongs to no service in the manifests, and to none
    that is named like the spec's ConfigMap.
    """
    specs = [
        key for key, each in manifests.configmaps.items() if each.meant_as_spec or each.labelled
    ]
    namesakes = (Key(key.namespace, key.name.removesuffix(usual_configmap(""))) for key in specs)
    likely = _by_place([*manifests.services, *namesakes], at_once)
    wanted = _by_place(specs, at_once)

    def reached(place: str | None) -> list[Service]:
        found = preview.reached(place, frozenset(map(str, likely[place])))
        unclaimed = wanted.get(place, set()) - {service.configmap for service in found}
        return preview.reached(place) if unclaimed else found

    return [
        each for found in _read_in_parallel(reached, likely, preview).values() for each in found
    ]


@dataclass(frozen=True, slots=True)
class Arrival:
    manifests: Manifests
    schema: Json | None  # of a RayService's spec, by the installed CRD
    at_once: bool  # it lists all namespaces together
    _compared: dict[Key, tuple[str, list[str]]] = field(default_factory=dict)  # with the revision

    def awaited(self, reader: FleetReader, services: Sequence[Service]) -> dict[Key, list[str]]:
        """Gives each service a sentence for each of its manifests that is not the live one."""
        manifests = self.manifests
        differences = self._live_services(reader, {s.key for s in services} & {*manifests.services})
        used = filter(None, {service.configmap for service in services})
        specs = self._live_specs(reader, {*used} & {*manifests.configmaps})

        def sentences(key: Key, configmap: Key | None) -> Iterator[str]:
            if manifest := manifests.services.get(key):
                where = f"{manifest.file}:{manifest.line} is not applied"
                if (paths := differences.get(key)) is None:
                    yield f"{where}: there is no such RayService yet."
                elif paths == _DELETED:
                    yield f"{where}: the live RayService is being deleted. Apply it afterwards."
                elif paths:
                    yield f"{where}: the live RayService differs in {_listed(paths)}."
            if configmap and (given := manifests.configmaps.get(configmap)):
                where = f"{given.file}:{given.line} is not applied"
                if (live := specs[configmap]) is None:
                    yield f"{where}: there is no ConfigMap {configmap.name} yet."
                elif _comparable(live) != _comparable(given.read().spec):
                    yield f"{where}: the live ConfigMap {configmap.name} has another spec."

        return {each.key: list(sentences(each.key, each.configmap)) for each in services}

    def _live_services(self, reader: FleetReader, keys: set[Key]) -> dict[Key, list[str]]:
        """Returns the paths at which each service that exists differs from its manifest."""
        places = _by_place(keys, self.at_once)

        def compare(live: Json) -> tuple[Key, list[str]]:
            key, revision = decode_revision(live)
            if "deletionTimestamp" in live["metadata"]:
                return key, _DELETED
            if self._compared.get(key, [None])[0] != revision:
                paths = self._differences(live, self.manifests.services[key].raw)
                self._compared[key] = revision, list(paths)
            return key, self._compared[key][1]

        def read(place: str | None) -> list[tuple[Key, list[str]]]:
            names = frozenset(map(str, places[place]))
            return list_named(reader.api, SERVICES, place, names, compare)

        return dict(
            each for found in _read_in_parallel(read, places, reader).values() for each in found
        )

    def _live_specs(self, reader: FleetReader, keys: set[Key]) -> Mapping[Key, Spec | None]:
        """Reads the ConfigMaps' specs: in one list if there are many, and the rest one by one."""
        crowded = [place for place, its in _by_place(keys, self.at_once).items() if len(its) > FEW]
        lists = _read_in_parallel(partial(reader.specs, wanted=lambda: keys), crowded, reader)
        listed = {key: spec for specs in lists.values() for key, spec in specs.items()}
        return {**listed, **_read_in_parallel(reader.configmap, keys - listed.keys(), reader)}

    def _differences(self, live: Json, manifest: Json) -> Iterator[str]:
        """Yields the paths that applying the manifest would still change."""
        applied = Application.of(manifest, live, self.schema).result
        for part in ("labels", "annotations"):
            old, new = (_relevant(each["metadata"].get(part) or {}) for each in (live, applied))
            yield from differing_paths(old, new, f"metadata.{part}")
        yield from differing_paths(
            _normalised(live.get("spec") or {}), _normalised(applied["spec"]), "spec"
        )


def _by_place(keys: Iterable[Key], at_once: bool) -> dict[str | None, set[Key]]:
    places: dict[str | None, set[Key]] = defaultdict(set)
    for key in keys:
        places[None if at_once else key.namespace].add(key)
    return places


def _read_in_parallel(read: Callable[[K], T], keys: Iterable[K], reader: FleetReader) -> dict[K, T]:
    """Makes the reads side by side, and raises the first failure."""
    found = {}
    for key, result in side_by_side(read, keys, lambda _: None, reader.api.deadline).items():
        if isinstance(result, RaydriftError):
            raise result
        found[key] = result
    return found


def _comparable(spec: Spec) -> object:
    groups = {group.name: (group.counts, group.hosts) for group in spec.groups}
    return groups, [error.cause for error in spec.errors]


def _relevant(entries: Json) -> Json:
    return {key: value for key, value in entries.items() if key.startswith(_RELEVANT_PREFIXES)}


def _normalised(spec: Json) -> Json:
    """Normalises a spec, so that it is the same before and after the operator rewrites it."""
    rest: Json = _without_blanks({key: value for key, value in spec.items() if key != _CONFIG})
    return rest | {_CONFIG: round_trip(spec.get(_CONFIG) or {})}


def _without_blanks(value: Any) -> Any:  # noqa: ANN401 - JSON
    """Drops `false`, empty values and defaults, which Go adds or drops. A zero is kept."""
    if isinstance(value, list):
        return [_without_blanks(each) for each in value]
    if not isinstance(value, dict):
        return value
    inner = ((key, _without_blanks(each)) for key, each in value.items())
    return {k: v for k, v in inner if (v or type(v) is int) and v != _FILLED_IN.get(k)}


def _listed(paths: list[str]) -> str:
    return some_of([printable(shorten(path, 200)) for path in paths], ", ")
