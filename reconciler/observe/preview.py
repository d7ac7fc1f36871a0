"""The fleet as it would be: with manifests applied, every service opted in, or an override set."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from reconciler.base.errors import InvalidError
from reconciler.kube.resources import SERVICES, Json
from reconciler.model.desired import Settings, Source, Spec
from reconciler.model.rollout import Proposal, Rollout
from reconciler.model.snapshot import Key, Service
from reconciler.model.temporary import Override
from reconciler.observe.decode import decode_key, decode_service
from reconciler.observe.files import service_from
from reconciler.observe.fleet import FleetReader, Wanted
from reconciler.observe.rollout import rollout
from reconciler.spec.annotations import DEFAULT_SELECTOR, is_object_name
from reconciler.spec.inventory import FileConfigMap, FileService, Inventory
from reconciler.spec.selector import matcher

# They write parts of a service's spec, but do not apply its manifest.
_NOT_APPLIERS = ("kubectl-edit", "kubectl-patch", "kuberay-operator", "manager")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True, slots=True)
class Manifests:
    services: Mapping[Key, FileService]
    configmaps: Mapping[Key, FileConfigMap]
    namespaces: tuple[str, ...]  # where they may touch a service

    @classmethod
    def of(cls, inventory: Inventory, namespace: str) -> "Manifests":
        """`namespace` is for those that name none."""
        services = {Key(s.namespace or namespace, s.name): s for s in inventory.services}
        configmaps = {Key(c.namespace or namespace, c.name): c for c in inventory.configmaps}
        # A chart's other ConfigMaps, such as dashboards, may be where the caller cannot look.
        specs = (
            k
            for k, c in configmaps.items()
            if c.looks_like_spec or c.labelled or k.namespace == namespace
        )
        keys = [*services, *specs]
        for key in keys:
            if not is_object_name(key.namespace):
                found = services.get(key) or configmaps[key]
                raise InvalidError(
                    f"{found.file}:{found.line}: its namespace is not a Kubernetes name"
                )
        return cls(services, configmaps, tuple(sorted({key.namespace for key in keys})))

    @property
    def policies(self) -> dict[Key, str]:
        return {key: c.policy for key, c in self.configmaps.items() if c.policy is not None}

    def without_effect(self, planned: Collection[Service]) -> Iterator[str]:
        """A wrong name, namespace or label must not pass for a change that changes nothing."""
        keys = {service.key for service in planned}
        used = {service.configmap for service in planned}
        for key, service in self.services.items():
            if key not in keys:
                where = f"{service.file}:{service.line}"
                yield f"{where}: RayService {key} would not be managed; --all shows it anyway."
        for key, configmap in self.configmaps.items():
            if configmap.looks_like_spec and key not in used:
                where = f"{configmap.file}:{configmap.line}"
                yield f"{where}: no managed service uses ConfigMap {key}; check its name and -n."


@dataclass(frozen=True, slots=True)
class PreviewReader(FleetReader):
    manifests: Manifests | None = None  # with them, only the services that they touch are found
    everything: bool = False  # also those that have not opted in

    def configmap(self, key: Key, known: Spec | None = None) -> Spec | None:
        return self._proposed_spec(key) or FleetReader.configmap(self, key, known)

    def _specs(
        self, namespace: str | None, wanted: Wanted, name: str | None = None
    ) -> dict[Key, Spec]:
        live = FleetReader._specs(self, namespace, wanted, name)
        keys = filter(None, wanted())
        return live | {key: spec for key in keys if (spec := self._proposed_spec(key))}

    def _services(self, namespace: str | None, name: str | None) -> list[Service]:
        """The selector is applied here, since a manifest may change the labels."""
        matcher(self.selector or DEFAULT_SELECTOR)  # a bad one fails, also with no service
        coverage = self._coverage(namespace)
        proposed = self.manifests.services if self.manifests else {}

        def judged(service: Service, labels: Mapping[str, str]) -> tuple[Service, bool]:
            service = coverage.applied_to(service, labels)
            return service, self._selects(service, labels)

        def convert(raw: Json) -> tuple[Service, bool]:
            if manifest := proposed.get(decode_key(raw)):
                return judged(*self._applied(raw, manifest))
            return judged(decode_service(raw), raw["metadata"].get("labels") or {})

        found = self.api.list_all(SERVICES, namespace, convert, None, name)
        live = {service.key for service, _ in found}
        for key, manifest in proposed.items():
            if key not in live and key.namespace == namespace and name in {None, key.name}:
                new = replace(
                    service_from(manifest, key.namespace), proposal=Proposal(Rollout.CREATE)
                )
                found.append(judged(new, manifest.labels))
        return [
            service if selected else _against_own_spec(service)
            for service, selected in found
            if (selected or self.everything) and not service.deleting
            if self._touches(service, selected=selected)
        ]

    def _touches(self, service: Service, *, selected: bool) -> bool:
        if self.manifests is None or service.key in self.manifests.services:
            return True
        return selected and service.configmap in self.manifests.configmaps

    def _applied(self, live: Json, manifest: FileService) -> tuple[Service, Mapping[str, str]]:
        """The service with its labels."""
        meta, spec = live["metadata"], _surviving(live, "spec") | (manifest.raw.get("spec") or {})
        given = manifest.raw.get("metadata") or {}
        merged = {
            part: _surviving(live, "metadata", part) | (given.get(part) or {})
            for part in ("labels", "annotations")
        }
        service = decode_service(live | {"metadata": meta | merged, "spec": spec})
        old = live.get("spec") or {}
        proposal = rollout(old, spec, "latest")
        # An older operator hashes more. Its version costs a request, so only where that matters.
        if service.named and rollout(old, spec, None) != proposal:
            newest = Key(service.key.namespace, service.named[-1][1])
            if cluster := self.cluster(newest):
                proposal = rollout(old, spec, cluster.operator_version)
        return replace(service, proposal=proposal), merged["labels"]

    def _proposed_spec(self, key: Key) -> Spec | None:
        configmap = self.manifests.configmaps.get(key) if self.manifests else None
        if configmap is None:
            return None
        spec = configmap.read().spec
        return replace(spec, origin=f"{configmap.file}:{configmap.line}: {spec.origin}")


@dataclass(frozen=True, slots=True)
class ScaledReader(FleetReader):
    """For `scale --dry-run`: as if these were the overrides of the service."""

    overrides: tuple[Override, ...] = ()

    def _services(self, namespace: str | None, name: str | None) -> list[Service]:
        return [
            replace(each, settings=replace(each.settings, overrides=self.overrides))
            for each in FleetReader._services(self, namespace, name)
        ]


def _surviving(live: Json, *path: str) -> Json:
    """An apply removes the keys that an earlier apply set, and keeps the rest, such as a pause."""

    def inside(value: Any, prefix: str = "") -> Json:  # noqa: ANN401 - JSON
        for key in path:
            value = value.get(prefix + key) if isinstance(value, dict) else None
        return value if isinstance(value, dict) else {}

    meta, applied = live["metadata"], set[str]()
    with suppress(ValueError, RecursionError):
        applied.update(inside(json.loads((meta.get("annotations") or {}).get(_LAST_APPLIED, ""))))
    for entry in meta.get("managedFields") or ():
        fields = entry.get("fieldsV1") or {}
        owns_spec = "f:rayClusterConfig" in fields.get("f:spec", {})
        if owns_spec and entry.get("manager") not in _NOT_APPLIERS:
            applied.update(key.removeprefix("f:") for key in inside(fields, "f:"))
    return {key: value for key, value in inside(live).items() if key not in applied}


def _against_own_spec(service: Service) -> Service:
    settings = Settings(service.settings.configmap, Source.RAYSERVICE)
    return replace(service, settings=settings, opted_in=False)
