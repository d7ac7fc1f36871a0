"""The fleet as it would be: with manifests applied, every service opted in, or an override set."""

import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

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
from reconciler.observe.manifests import Manifests
from reconciler.observe.named import FEW, Names, is_named, list_named
from reconciler.observe.rollout import rollout
from reconciler.rules.annotations import DEFAULT_SELECTOR
from reconciler.rules.selector import Labels
from reconciler.spec.annotations import is_object_name
from reconciler.spec.selector import matcher

_Touched = tuple[Service, Application | None]


@dataclass(frozen=True, slots=True)
class PreviewReader(FleetReader):
    manifests: Manifests | None = None  # with them, only the services that they touch are found
    everything: bool = False  # also those that have not opted in
    _schemas: list[Json | None] = field(default_factory=list)  # the CRD's, once it has been read
    _schema_lock: threading.Lock = field(default_factory=threading.Lock)

    def configmap(self, key: Key, known: Spec | None = None) -> Spec | None:
        return self._proposed_spec(key) or FleetReader.configmap(self, key, known)

    def specs(
        self, namespace: str | None, wanted: Wanted, name: str | None = None
    ) -> dict[Key, Spec]:
        live = FleetReader.specs(self, namespace, wanted, name)
        keys = filter(None, wanted())
        return live | {key: spec for key in keys if (spec := self._proposed_spec(key))}

    def reached(self, namespace: str | None, names: Names = frozenset()) -> list[Service]:
        """Lists the services that the manifests touch, without what KubeRay would do about them."""
        return [service for service, _ in self._touched(namespace, names, None)]

    def misplaced(self, planned: Collection[Service], home: str) -> Iterator[str]:
        """Yields an error for each new service that was probably meant for namespace `home`."""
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

    def services(self, namespace: str | None, names: Names) -> list[Service]:
        found = self._touched(namespace, names, self._schema())
        applied = [service for service, application in found if application]
        clusters = self._clusters_of(namespace, applied)

        def foreseen(service: Service, application: Application | None) -> Service:
            if application is None or service.deleting:
                return service
            keys = {role: Key(service.key.namespace, name) for role, name in service.named}
            named = {role: clusters[key] for role, key in keys.items() if key in clusters}
            proposal, new_config = rollout(application, named), application.changes("serveConfigV2")
            return replace(service, proposal=proposal, new_serve_config=new_config)

        return [foreseen(*each) for each in found]

    def _touched(self, namespace: str | None, names: Names, schema: Json | None) -> list[_Touched]:
        """Lists the services as they would be after the apply.

        The selector is applied here, since a manifest may change the labels.
        """
        matcher(self.selector or DEFAULT_SELECTOR)  # a bad one fails, also with no service
        coverage = self._coverage(namespace)
        proposed = self.manifests.services if self.manifests else {}
        live: set[Key] = set()

        def judged(key: Key, labels: Labels, decode: Callable[[], Service]) -> Service | None:
            managers = coverage.managers_of(key, labels)
            if not ((selected := self._selects(managers, labels)) or self.everything):
                return None
            service = replace(decode(), installations=managers)
            hidden = service.deleting and not self.with_deleted
            if hidden or not self._touches(service, selected=selected):
                return None
            return service if selected else _against_own_spec(service)

        def convert(raw: Json) -> _Touched | None:
            live.add(key := decode_key(raw))
            manifest = proposed.get(key)
            application = Application.of(manifest.raw, raw, schema) if manifest else None
            raw = application.result if application else raw
            service = judged(key, raw["metadata"].get("labels") or {}, partial(decode_service, raw))
            return (service, application) if service else None

        found = list_named(self.api, SERVICES, namespace, names, convert)
        for key in self.manifests.services_in(namespace) if self.manifests else ():
            if key not in live and is_named(key, names):
                decode = partial(service_from, proposed[key], key.namespace)
                if new := judged(key, proposed[key].labels, decode):
                    found.append((replace(new, proposal=Proposal(Rollout.CREATE)), None))
        return found

    def _touches(self, service: Service, *, selected: bool) -> bool:
        if self.manifests is None or service.key in self.manifests.services:
            return True
        return selected and service.configmap in self.manifests.configmaps

    def _schema(self) -> Json | None:
        with self._schema_lock:
            if self.manifests and self.manifests.services and not self._schemas:
                self._schemas.append(read_schema(self.api))
        return next(iter(self._schemas), None)

    def _clusters_of(self, namespace: str | None, services: list[Service]) -> dict[Key, Json]:
        """Fetches the whole RayClusters, since a snapshot leaves out fields that the hash needs."""
        keys = {Key(s.key.namespace, n) for s in services for _, n in s.named if is_object_name(n)}
        if len(keys) <= FEW:
            found = [self.api.get(CLUSTERS, *key) for key in sorted(keys)]
        else:
            found = self.api.list_all(
                CLUSTERS, namespace, lambda raw: raw if decode_key(raw) in keys else None
            )
        return {decode_key(raw): raw for raw in found if raw}

    def _proposed_spec(self, key: Key) -> Spec | None:
        configmap = self.manifests.configmaps.get(key) if self.manifests else None
        if configmap is None:
            return None
        spec = configmap.read().spec
        return replace(spec, origin=f"{configmap.file}:{configmap.line}: {spec.origin}")


@dataclass(frozen=True, slots=True)
class ScaledReader(FleetReader):
    """Reads a service as if it had these overrides, for `scale --dry-run`."""

    overrides: tuple[Override, ...] = ()

    def services(self, namespace: str | None, names: Names) -> list[Service]:
        return [
            replace(each, settings=replace(each.settings, overrides=self.overrides))
            for each in FleetReader.services(self, namespace, names)
        ]


def _against_own_spec(service: Service) -> Service:
    settings = Settings(service.settings.configmap, Source.RAYSERVICE)
    return replace(service, settings=settings, opted_in=False)
