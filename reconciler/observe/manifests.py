"""The manifests of `-f`, each in its namespace, and where a command must look for them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from reconciler.base.errors import InvalidError
from reconciler.kube.api import Api
from reconciler.kube.resources import CLUSTERS, CONFIGMAPS, PODS, SERVICES
from reconciler.model.snapshot import Key, Service
from reconciler.observe.files import service_from
from reconciler.observe.named import FEW
from reconciler.rules.annotations import ENABLED
from reconciler.spec.annotations import is_object_name
from reconciler.spec.inventory import FileConfigMap, FileService, Inventory


@dataclass(frozen=True)
class Manifests:
    services: Mapping[Key, FileService]
    configmaps: Mapping[Key, FileConfigMap]
    namespaces: tuple[str, ...]  # where they may touch a service

    @classmethod
    def of(cls, inventory: Inventory, namespace: str) -> "Manifests":
        """Indexes the manifests by key. Those that name no namespace get `namespace`."""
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

    def places(self, api: Api) -> tuple[str | None, ...]:
        """Says where to list. For many namespaces that is all at once (None), if it is allowed."""
        kinds = (SERVICES, CLUSTERS, CONFIGMAPS, PODS)
        at_once = len(self.namespaces) > FEW and all(map(api.may_list_everywhere, kinds))
        return (None,) if at_once else self.namespaces

    def services_in(self, place: str | None) -> Collection[Key]:
        return self.services if place is None else self._by_namespace.get(place, ())

    @cached_property
    def _by_namespace(self) -> Mapping[str, list[Key]]:
        found = defaultdict(list)
        for key in self.services:
            found[key.namespace].append(key)
        return found

    @property
    def policies(self) -> dict[Key, str]:
        return {key: c.policy for key, c in self.configmaps.items() if c.policy is not None}

    def without_effect(self, managed: Collection[Service]) -> Iterator[str]:
        """Yields an error for each manifest meant for raydrift that affects no managed service."""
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
        """Yields a warning for each RayService that has nothing to do with raydrift."""
        keys = {service.key for service in managed}
        for key, found in self.services.items():
            if key not in keys and (found.opts_out or not found.mentions_raydrift):
                where = f"{found.file}:{found.line}"
                yield f"{where}: RayService {key} would not be managed; --all shows it anyway."
