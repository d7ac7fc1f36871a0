"""Reads managed services with their clusters and desired specs."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, TypeVar

from reconciler.base.deadline import Deadline, in_background
from reconciler.base.errors import RaydriftError, UsageError
from reconciler.kube.api import Api
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import CLUSTERS, CONFIGMAPS, PODS, SERVICES, Json
from reconciler.model.desired import Spec
from reconciler.model.snapshot import Cluster, Key, Service, Snapshot
from reconciler.model.workers import Worker
from reconciler.observe.decode import (
    SERVICE_LABELS,
    configmap_size,
    decode_cluster,
    decode_configmap,
    decode_key,
    decode_revision,
    decode_service,
)
from reconciler.observe.decode_pods import CLUSTER_LABEL, WORKER_PODS, decode_worker
from reconciler.observe.installations import Coverage, InstallationFinder
from reconciler.spec.annotations import DEFAULT_SELECTOR, is_object_name
from reconciler.spec.configmap import missing_configmap
from reconciler.spec.desired import desired_spec
from reconciler.spec.renamed import renamings
from reconciler.spec.selector import matcher

# `notin` also matches clusters that lack the label, such as those of KubeRay 1.0.
_NOT_OF_A_JOB = "ray.io/originated-from-crd notin (RayJob,RayCronJob)"
# A status may name a cluster that this selector hides. Only a finding rests on looking, and
# requests must not grow with the fleet.
_MOST_LOOKUPS = 5
_FEW_NAMES = 20  # are read one by one, so that what is read does not grow with their neighbours
_POD_WAIT = 1 / 4  # of the time, after the other lists have come
# A larger spec is left out of the bulk read, where parsing it would delay every other service.
_LARGE_SPEC = 32 * 1024
_one_large_spec_at_a_time = threading.Lock()  # parsing one can take tens of MiB

R = TypeVar("R", bound="FleetReader")
_WorkersByCluster = dict[Key, list[Worker]]
_Objects = tuple[list[Service], list[Cluster], dict[Key, Spec], Future[_WorkersByCluster | None]]
Wanted = Callable[[], set[Key | None]]  # gives the ConfigMaps that services use, once that is known


@dataclass(frozen=True, slots=True)
class Listing:
    complete: list[Snapshot]
    lacking_spec: list[Snapshot]  # each needs `with_spec`, which costs a request
    pod_failure: str | None
    node_failure: str | None = None


@dataclass(frozen=True, slots=True)
class FleetReader:
    api: Api
    selector: str | None  # None also finds services that are not managed
    pods: bool = True  # whether `list_namespace` reads the workers
    finder: InstallationFinder | None = None  # None if no installation's policy is wanted
    selector_given: bool = True  # if not, a service that an installation selects is managed too
    from_cache: bool = False  # whether a whole namespace is listed from the API server's cache
    pod_labels: bool = False  # whether workers keep them
    _configmap_names: dict[str, list[str]] = field(default_factory=dict)  # by namespace

    def once(self, deadline: Deadline) -> "FleetReader":
        """A reader that never waits to try again."""
        return replace(self, api=replace(self.api, deadline=deadline, attempts=1))

    def as_preview(self, kind: type[R], **more: Any) -> R:  # noqa: ANN401 - its own fields
        return kind(**{each.name: getattr(self, each.name) for each in fields(self)} | more)

    def list_namespace(self, namespace: str | None, names: frozenset[str]) -> Listing:
        """Its lists may be stale or out of step, so `refresh` before a write."""
        read = self._read_few if 0 < len(names) <= _FEW_NAMES else self._read_all
        services, clusters, specs, reading_workers = read(namespace, names)
        index = _ClusterIndex(clusters)
        try:
            workers, pod_failure = (
                reading_workers.result(self.api.deadline.length * _POD_WAIT),
                None,
            )
        except (RaydriftError, TimeoutError) as error:
            # Only a shrink needs the Pods, and it reads its own.
            workers, pod_failure = None, str(error) or "The list of Pods is too slow."
        listing = Listing([], [], pod_failure)
        for service in services:
            snapshot = Snapshot(
                service, index.related_to(service), desired_spec(service, specs.get)
            )
            in_hand = service.configmap is None or service.configmap in specs
            (listing.complete if in_hand else listing.lacking_spec).append(
                _with_workers(snapshot, workers)
            )
        return listing

    def services(self, namespace: str | None, names: frozenset[str]) -> list[Service]:
        """All of them, if there are no names."""
        if self.finder:
            self.finder.read(self.api, namespace)
        each_list = sorted(names) if 0 < len(names) <= _FEW_NAMES else [None]
        found = [service for name in each_list for service in self._services(namespace, name)]
        return [service for service in found if not names or service.key.name in names]

    def snapshot_of(self, service: Service) -> Snapshot:
        """With its spec and the clusters that its status names, but no workers."""
        named = (self.cluster(Key(service.key.namespace, name)) for _, name in service.named)
        return self.with_spec(Snapshot(service, tuple(filter(None, named)), Spec("")))

    def service(self, key: Key) -> Service | None:
        """By a list, so that the server applies the selector."""
        return next(iter(self._services(*key)), None)

    def cluster(self, key: Key) -> Cluster | None:
        raw = self.api.get(CLUSTERS, *key) if is_object_name(key.name) else None
        return decode_cluster(raw) if raw else None

    def configmap(self, key: Key, known: Spec | None = None) -> Spec | None:
        raw = self.api.get(CONFIGMAPS, *key)
        if raw is None:
            return None
        if known and known.revision == decode_revision(raw)[1]:
            return known
        if configmap_size(raw) <= _LARGE_SPEC:
            return decode_configmap(raw)
        with _one_large_spec_at_a_time:
            self.api.deadline.check()
            return decode_configmap(raw)

    def with_spec(self, snapshot: Snapshot) -> Snapshot:
        def read(key: Key) -> Spec:
            return self.configmap(key, snapshot.desired) or missing_configmap(
                str(key), renamings(snapshot.service, self._names_in(key.namespace))
            )

        return replace(snapshot, desired=desired_spec(snapshot.service, read))

    def configmap_keys(self, namespace: str | None) -> list[Key]:
        return self.api.list_metadata(CONFIGMAPS, namespace, decode_key, None)

    def refresh(self, snapshot: Snapshot, *, clusters: bool, workers: bool) -> Snapshot | None:
        """Read again what is desired; None if the service is no longer managed.

        The clusters come first, so the spec is never older than one that another run wrote there,
        and a pod that they name, but that is not listed, has really gone.
        """
        if clusters:
            names = [name for _, name in snapshot.service.named]
            fresh = (self.cluster(Key(snapshot.service.key.namespace, name)) for name in names)
            others = (cluster for cluster in snapshot.clusters if cluster.name not in names)
            snapshot = replace(snapshot, clusters=(*filter(None, fresh), *others))
        if workers:
            found = self._workers(snapshot.service.key.namespace, snapshot.clusters)
            snapshot = _with_workers(snapshot, found)
        service = self.service(snapshot.service.key)
        return self.with_spec(replace(snapshot, service=service)) if service else None

    def unchanged(self, namespace: str | None, snapshots: Iterable[Snapshot]) -> set[Key]:
        """Those whose service and ConfigMap are still the very versions that were read."""
        reading_specs = in_background(
            lambda: self.api.list_metadata(CONFIGMAPS, namespace, decode_revision, DEFAULT_SELECTOR)
        )
        services = dict(self.api.list_metadata(SERVICES, namespace, decode_revision, self.selector))
        specs: dict[Key | None, str] = dict(reading_specs.result())
        return {
            each.service.key
            for each in snapshots
            if services.get(each.service.key) == each.service.revision
            and specs.get(each.service.configmap) == each.desired.revision
        }

    def _read_all(self, namespace: str | None, names: frozenset[str]) -> _Objects:
        """Four lists at once."""
        wanted: Future[set[Key | None]] = Future()
        specs = in_background(lambda: self._specs(namespace, wanted.result))
        listed = in_background(
            lambda: self._bulk.list_all(CLUSTERS, namespace, decode_cluster, _NOT_OF_A_JOB)
        )
        workers = in_background(lambda: self._workers(namespace) if self.pods else None)
        services: list[Service] = []
        try:
            services = self.services(namespace, names)
        finally:
            wanted.set_result({service.configmap for service in services})
        clusters = self._with_unlisted(services, listed.result(), _MOST_LOOKUPS)
        return services, clusters, specs.result(), workers

    def _read_few(self, namespace: str | None, names: frozenset[str]) -> _Objects:
        services = self.services(namespace, names)
        selectors = (f"{_NOT_OF_A_JOB},{_one_of(label, names)}" for label in SERVICE_LABELS)
        listed = [
            cluster
            for selector in selectors
            for cluster in self.api.list_all(CLUSTERS, namespace, decode_cluster, selector)
        ]
        clusters = self._with_unlisted(services, listed, 2 * len(services))
        workers = in_background(lambda: self._workers(namespace, clusters) if self.pods else None)
        wanted, specs = {service.configmap for service in services}, dict[Key, Spec]()
        for key in filter(None, wanted):
            specs |= self._specs(key.namespace, lambda: wanted, key.name)
        return services, clusters, specs, workers

    @property
    def _bulk(self) -> Api:
        return replace(self.api, cached=self.from_cache)

    def _names_in(self, namespace: str) -> list[str]:
        """Of its ConfigMaps. Only advice rests on them, so they are asked for once."""
        if namespace not in self._configmap_names:
            keys: list[Key] = []
            with suppress(RaydriftError):
                keys = self.once(self.api.deadline).configmap_keys(namespace)
            self._configmap_names[namespace] = [key.name for key in keys]
        return self._configmap_names[namespace]

    def _services(self, namespace: str | None, name: str | None) -> list[Service]:
        coverage = self._coverage(namespace)
        sifts = not self.selector_given and coverage.goes_beyond_the_label

        def convert(raw: Json) -> Service | None:
            service, labels = decode_service(raw), raw["metadata"].get("labels") or {}
            service = coverage.applied_to(service, labels)
            return service if not sifts or self._selects(service, labels) else None

        try:
            selector = None if sifts else self.selector
            api = self.api if name else self._bulk
            found = api.list_all(SERVICES, namespace, convert, selector, name)
        except RefusedError as error:
            if error.reason == "BadRequest" and self.selector not in {None, DEFAULT_SELECTOR}:
                raise UsageError(f"--selector is not a label selector: {error.detail}.") from None
            raise
        return [service for service in found if service and not service.deleting]

    def _coverage(self, namespace: str | None) -> Coverage:
        return self.finder.known(self.api, namespace) if self.finder else Coverage()

    def _selects(self, service: Service, labels: Mapping[str, str]) -> bool:
        by_installation = bool(service.installations) and not self.selector_given
        return by_installation or matcher(self.selector or DEFAULT_SELECTOR)(labels)

    def _specs(
        self, namespace: str | None, wanted: Wanted, name: str | None = None
    ) -> dict[Key, Spec]:
        """A ConfigMap that no service uses is neither parsed nor kept."""

        def convert(raw: Json) -> tuple[Key, Spec] | None:
            key = decode_key(raw)
            is_wanted = key in wanted() and configmap_size(raw) <= _LARGE_SPEC
            return (key, decode_configmap(raw)) if is_wanted else None

        api = self.api if name else self._bulk
        return dict(
            filter(None, api.list_all(CONFIGMAPS, namespace, convert, DEFAULT_SELECTOR, name))
        )

    def _workers(
        self, namespace: str | None, clusters: Iterable[Cluster] | None = None
    ) -> _WorkersByCluster | None:
        """Of these clusters, or of all. None without the permission, as under `scaleDown: any`."""
        api, selector = self._bulk, WORKER_PODS
        if clusters is not None:
            api = self.api
            selector += "," + _one_of(CLUSTER_LABEL, (cluster.name for cluster in clusters))
        try:
            decode = partial(decode_worker, with_labels=self.pod_labels)
            pods = api.list_all(PODS, namespace, decode, selector)
        except RefusedError as error:
            if error.status == 403:
                return None
            raise
        found: _WorkersByCluster = {}
        for cluster, worker in pods:
            found.setdefault(cluster, []).append(worker)
        return found

    def _with_unlisted(
        self, services: list[Service], listed: list[Cluster], most: int
    ) -> list[Cluster]:
        named = {Key(s.key.namespace, name) for s in services for _, name in s.named}
        absent = sorted(named - {cluster.key for cluster in listed})
        return [*listed, *filter(None, map(self.cluster, absent[:most]))]


def _one_of(label: str, names: Iterable[str]) -> str:
    """A longer name cannot be a label's value, so no object has it."""
    return f"{label} in ({','.join(sorted(name for name in names if len(name) <= 63))})"


def _with_workers(snapshot: Snapshot, found: _WorkersByCluster | None) -> Snapshot:
    if found is None:
        return replace(snapshot, workers=None)
    return replace(
        snapshot, workers={c.name: tuple(found.get(c.key, ())) for c in snapshot.clusters}
    )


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
