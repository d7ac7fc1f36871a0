"""The fleet as it would be: with manifests applied, every service opted in, or an override set."""

import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from reconciler.base.errors import InvalidError
from reconciler.kube.resources import CLUSTERS, SERVICES, Json
from reconciler.model.desired import Settings, Source, Spec
from reconciler.model.rollout import Proposal, Rollout
from reconciler.model.snapshot import Key, Service
from reconciler.model.temporary import Override
from reconciler.observe.decode import decode_key, decode_service
from reconciler.observe.files import service_from
from reconciler.observe.fleet import FleetReader, Wanted
from reconciler.observe.kuberay.applying import Application
from reconciler.observe.kuberay.schema import read_schema
from reconciler.observe.rollout import rollout
from reconciler.spec.annotations import DEFAULT_SELECTOR, ENABLED, is_object_name
from reconciler.spec.inventory import FileConfigMap, FileService, Inventory
from reconciler.spec.selector import matcher

_FEW_CLUSTERS = 20  # are read one by one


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
            if c.meant_as_spec or c.labelled or k.namespace == namespace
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

    def without_effect(self, managed: Collection[Service]) -> Iterator[str]:
        """An error for each manifest that is meant for raydrift, but reaches none of these."""
        keys = {service.key for service in managed}
        used = {service.configmap for service in managed}
        for key, found in self.services.items():
            if found.opts_out:
                used.add(service_from(found, key.namespace).configmap)
            elif found.mentions_raydrift and key not in keys:
                yield (
                    f"{found.file}:{found.line}: RayService {key} would not be managed; check its "
                    f'labels and --selector, or label it {ENABLED}: "false".'
                )
        for key, configmap in self.configmaps.items():
            if configmap.meant_as_spec and key not in used:
                yield (
                    f"{configmap.file}:{configmap.line}: no managed service uses ConfigMap {key}; "
                    "check its name and namespace, and give `helm template` the same -n."
                )

    def passed_over(self, managed: Collection[Service]) -> Iterator[str]:
        """A warning for each RayService that has nothing to do with raydrift."""
        keys = {service.key for service in managed}
        for key, found in self.services.items():
            if key not in keys and (found.opts_out or not found.mentions_raydrift):
                where = f"{found.file}:{found.line}"
                yield f"{where}: RayService {key} would not be managed; --all shows it anyway."


@dataclass(frozen=True, slots=True)
class PreviewReader(FleetReader):
    manifests: Manifests | None = None  # with them, only the services that they touch are found
    everything: bool = False  # also those that have not opted in
    _schemas: list[Json | None] = field(default_factory=list)  # the CRD's, once it has been read
    _one_read: threading.Lock = field(default_factory=threading.Lock)

    def configmap(self, key: Key, known: Spec | None = None) -> Spec | None:
        return self._proposed_spec(key) or FleetReader.configmap(self, key, known)

    def _specs(
        self, namespace: str | None, wanted: Wanted, name: str | None = None
    ) -> dict[Key, Spec]:
        live = FleetReader._specs(self, namespace, wanted, name)
        keys = filter(None, wanted())
        return live | {key: spec for key in keys if (spec := self._proposed_spec(key))}

    def reached(self, namespace: str) -> list[Service]:
        """Every service there that the manifests touch, without what KubeRay would do about it."""
        if self.finder:
            self.finder.read(self.api, namespace)
        return [service for service, _ in self._touched(namespace, None, None)]

    def misplaced(self, planned: Collection[Service], home: str) -> Iterator[str]:
        """An error for each new service elsewhere that is more likely an old one in `home`."""
        proposed = self.manifests.services if self.manifests else {}
        new = [s.key for s in planned if s.proposal and s.proposal.rollout is Rollout.CREATE]
        suspects = [key for key in new if Key(home, key.name) not in proposed]
        live = self.api.list_metadata(SERVICES, home, decode_key, None) if suspects else []
        for key in suspects:
            if Key(home, key.name) in live:
                yield (
                    f"{proposed[key].file}:{proposed[key].line}: RayService {key} would be new, "
                    f"and leave {home}/{key.name} as it is; give `helm template` the same -n."
                )

    def _services(self, namespace: str | None, name: str | None) -> list[Service]:
        found = self._touched(namespace, name, self._schema())
        applied = [service for service, application in found if application]
        clusters = self._clusters_of(namespace, applied)

        def foreseen(service: Service, application: Application | None) -> Service:
            if application is None:
                return service
            named = {role: clusters[name] for role, name in service.named if name in clusters}
            service = replace(service, proposal=rollout(application, named))
            if application.changes("serveConfigV2"):
                return replace(service, serve_trouble="its new config is not applied yet")
            return service

        return [foreseen(*each) for each in found]

    def _touched(
        self, namespace: str | None, name: str | None, schema: Json | None
    ) -> list[tuple[Service, Application | None]]:
        """The selector is applied here, since a manifest may change the labels."""
        matcher(self.selector or DEFAULT_SELECTOR)  # a bad one fails, also with no service
        coverage = self._coverage(namespace)
        proposed = self.manifests.services if self.manifests else {}

        def judged(service: Service, labels: Mapping[str, str]) -> tuple[Service, bool]:
            service = coverage.applied_to(service, labels)
            return service, self._selects(service, labels)

        def convert(raw: Json) -> tuple[Service, bool, Application | None]:
            manifest = proposed.get(decode_key(raw))
            application = Application.of(manifest.raw, raw, schema) if manifest else None
            raw = application.result if application else raw
            return *judged(decode_service(raw), raw["metadata"].get("labels") or {}), application

        found = self.api.list_all(SERVICES, namespace, convert, None, name)
        live = {service.key for service, _, _ in found}
        for key, manifest in proposed.items():
            if key not in live and key.namespace == namespace and name in {None, key.name}:
                new = replace(
                    service_from(manifest, key.namespace), proposal=Proposal(Rollout.CREATE)
                )
                found.append((*judged(new, manifest.labels), None))
        return [
            (service if selected else _against_own_spec(service), application)
            for service, selected, application in found
            if (selected or self.everything) and not service.deleting
            if self._touches(service, selected=selected)
        ]

    def _touches(self, service: Service, *, selected: bool) -> bool:
        if self.manifests is None or service.key in self.manifests.services:
            return True
        return selected and service.configmap in self.manifests.configmaps

    def _schema(self) -> Json | None:
        with self._one_read:
            if self.manifests and self.manifests.services and not self._schemas:
                self._schemas.append(read_schema(self.api))
        return next(iter(self._schemas), None)

    def _clusters_of(self, namespace: str | None, services: list[Service]) -> dict[str, Json]:
        """Whole, which no snapshot keeps them. Manifests are read one namespace at a time."""
        keys = {Key(s.key.namespace, n) for s in services for _, n in s.named if is_object_name(n)}
        if len(keys) <= _FEW_CLUSTERS:
            found = [self.api.get(CLUSTERS, *key) for key in sorted(keys)]
        else:
            found = self.api.list_all(
                CLUSTERS, namespace, lambda raw: raw if decode_key(raw) in keys else None
            )
        return {raw["metadata"]["name"]: raw for raw in found if raw}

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


def _against_own_spec(service: Service) -> Service:
    settings = Settings(service.settings.configmap, Source.RAYSERVICE)
    return replace(service, settings=settings, opted_in=False)
