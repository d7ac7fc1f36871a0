"""Reads managed services with their clusters and ConfigMaps."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from reconciler.deadline import in_background
from reconciler.errors import UsageError
from reconciler.kube.api import Api, RefusedError
from reconciler.kube.resources import CLUSTERS, CONFIGMAPS, SERVICES
from reconciler.model.desired import Spec
from reconciler.model.snapshot import Cluster, Key, Service, Snapshot
from reconciler.read.decode import decode_cluster, decode_configmap, decode_service
from reconciler.spec.annotations import DEFAULT_SELECTOR, is_object_name
from reconciler.spec.configmap import missing_configmap

# `notin` also matches clusters that lack the label, such as those of KubeRay 1.0.
_NOT_OF_A_JOB = "ray.io/originated-from-crd notin (RayJob,RayCronJob)"
# A status may name a cluster that this selector hides. Only a finding rests on looking, and
# requests must not grow with the fleet.
_MOST_LOOKUPS = 5


@dataclass(frozen=True, slots=True)
class Fleet:
    api: Api
    selector: str | None  # None also finds services that are not managed

    def survey(self, namespace: str | None, names: frozenset[str] = frozenset()) -> list[Snapshot]:
        """Three lists at once. They may be slightly out of step, so `refresh` before a write."""
        only = next(iter(names)) if len(names) == 1 else None
        reading_clusters = in_background(
            lambda: self.api.list_all(CLUSTERS, namespace, decode_cluster, _NOT_OF_A_JOB)
        )
        reading_specs = in_background(
            lambda: self.api.list_all(CONFIGMAPS, namespace, decode_configmap, DEFAULT_SELECTOR)
        )
        services = [s for s in self._services(namespace, only) if not names or s.key.name in names]
        clusters = self.api.deadline.wait_for(reading_clusters)
        specs = dict(self.api.deadline.wait_for(reading_specs))
        clusters += self._unlisted_clusters(services, clusters)
        index = _ClusterIndex(clusters)
        return [
            Snapshot(service, index.related_to(service), specs.get(_configmap_key(service)))
            for service in services
        ]

    def service(self, key: Key) -> Service | None:
        """By a list, so that the server applies the selector."""
        return next(iter(self._services(*key)), None)

    def cluster(self, key: Key) -> Cluster | None:
        raw = self.api.get(CLUSTERS, *key) if is_object_name(key.name) else None
        return decode_cluster(raw) if raw else None

    def configmap(self, snapshot: Snapshot) -> Spec | None:
        raw, known = self.api.get(CONFIGMAPS, *_configmap_key(snapshot.service)), snapshot.configmap
        if raw and known and raw["metadata"]["resourceVersion"] == known.revision:
            return known
        return decode_configmap(raw)[1] if raw else None

    def with_configmap(self, snapshot: Snapshot) -> Snapshot:
        service = snapshot.service
        if not service.settings.needs_configmap:
            return replace(snapshot, configmap=None)
        spec = self.configmap(snapshot) or missing_configmap(str(_configmap_key(service)))
        return replace(snapshot, configmap=spec)

    def with_clusters(self, snapshot: Snapshot) -> Snapshot:
        """Read again the clusters that the service's status names."""
        names = [name for _, name in snapshot.service.named]
        fresh = (self.cluster(Key(snapshot.service.key.namespace, name)) for name in names)
        others = (cluster for cluster in snapshot.clusters if cluster.name not in names)
        return replace(snapshot, clusters=(*filter(None, fresh), *others))

    def refresh(self, snapshot: Snapshot) -> Snapshot | None:
        """Read again what is desired; None if the service is no longer managed.

        Coming after the clusters were read, this is never older than what another run wrote there.
        """
        service = self.service(snapshot.service.key)
        return self.with_configmap(replace(snapshot, service=service)) if service else None

    def _services(self, namespace: str | None, name: str | None) -> list[Service]:
        try:
            found = self.api.list_all(SERVICES, namespace, decode_service, self.selector, name)
        except RefusedError as error:
            if error.reason == "BadRequest" and self.selector not in {None, DEFAULT_SELECTOR}:
                raise UsageError(f"--selector is not a label selector: {error.detail}.") from None
            raise
        return [service for service in found if not service.deleting]

    def _unlisted_clusters(self, services: list[Service], listed: list[Cluster]) -> list[Cluster]:
        named = {Key(s.key.namespace, name) for s in services for _, name in s.named}
        absent = sorted(named - {cluster.key for cluster in listed})
        return [cluster for key in absent[:_MOST_LOOKUPS] if (cluster := self.cluster(key))]


def _configmap_key(service: Service) -> Key:
    return Key(service.key.namespace, service.settings.configmap)


class _ClusterIndex:
    def __init__(self, clusters: Iterable[Cluster]) -> None:
        self._by_key: dict[Key, Cluster] = {}
        self._by_owner: defaultdict[tuple[str, str], list[Cluster]] = defaultdict(list)
        for cluster in clusters:
            self._by_key[cluster.key] = cluster
            for owner in cluster.owner_uids or (cluster.labelled_service or "",):
                self._by_owner[cluster.key.namespace, owner].append(cluster)

    def related_to(self, service: Service) -> tuple[Cluster, ...]:
        namespace = service.key.namespace
        related = [
            *filter(None, (self._by_key.get(Key(namespace, name)) for _, name in service.named)),
            *self._by_owner.get((namespace, service.uid), ()),
            *self._by_owner.get(service.key, ()),
        ]
        return tuple({cluster.uid: cluster for cluster in related}.values())
