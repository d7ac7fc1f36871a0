"""Reads managed services with their clusters and desired specs."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
from reconciler.model.policy import Installation
from reconciler.model.snapshot import Cluster, Key, Service, Snapshot
from reconciler.model.workers import Worker
from reconciler.observe.claims import Claimed, Claims
from reconciler.observe.decode import (
    SERVICE_LABELS,
    configmap_size,
    decode_cluster,
    decode_configmap,
    decode_key,
    decode_revision,
    decode_service,
)
from reconciler.observe.installations import Coverage, InstallationFinder
from reconciler.observe.named import Names, are_few, bare, list_named
from reconciler.rules.annotations import DEFAULT_SELECTOR
from reconciler.rules.workers import CLUSTER_LABEL, WORKER_PODS, read_worker
from reconciler.spec.annotations import is_object_name
from reconciler.spec.configmap import missing_configmap
from reconciler.spec.desired import desired_spec
from reconciler.spec.renamed import ConfigMapNames
from reconciler.spec.selector import matcher

# `notin` also matches clusters that lack the label, such as those of KubeRay 1.0.
_NOT_OF_A_JOB = "ray.io/originated-from-crd notin (RayJob,RayCronJob)"
# A status may name a cluster that this selector hides. Only a finding rests on looking, and
# requests must not grow with the fleet.
_MOST_LOOKUPS = 5
_POD_WAIT = 1 / 4  # of the time, after the other lists have come
# A larger spec is left out of the bulk read, where parsing it would delay every other service.
_LARGE_SPEC = 32 * 1024
_one_large_spec_at_a_time = threading.Lock()  # parsing one can take tens of MiB

R = TypeVar("R", bound="FleetReader")
T = TypeVar("T")
V = TypeVar("V")
_Containers = Mapping[Key, Mapping[str, str]]  # the names of Ray's, by cluster and group
_WorkersByCluster = dict[Key, list[Worker]]
_Objects = tuple[list[Service], list[Claimed], dict[Key, Spec], Future[_WorkersByCluster | None]]
Wanted = Callable[[], Collection[Key | None]]  # gives the ConfigMaps in use, once that is known


@dataclass(frozen=True, slots=True)
class Listing:
    complete: list[Snapshot]
    lacking_spec: list[Snapshot]  # each needs `with_spec`, which costs a request
    pod_failure: str | None


@dataclass(frozen=True, slots=True)
class FleetReader:
    api: Api
    selector: str | None  # None also finds services that are not managed
    pods: bool = True  # whether `list_namespace` reads the workers
    finder: InstallationFinder | None = None  # None if no installation's policy is wanted
    selector_given: bool = True  # if not, a service that an installation selects is managed too
    from_cache: bool = False  # whether a whole namespace is listed from the API server's cache
    with_deleted: bool = False  # also finds services that only a finalizer keeps, to show them
    _configmap_names: dict[str, ConfigMapNames] = field(default_factory=dict)  # by namespace

    def until(self, deadline: Deadline) -> "FleetReader":
        return replace(self, api=replace(self.api, deadline=deadline))

    def once(self, deadline: Deadline) -> "FleetReader":
        """Returns a reader with this deadline that never retries."""
        return replace(self, api=replace(self.api, deadline=deadline, attempts=1))

    def as_preview(self, kind: type[R], **more: Any) -> R:  # noqa: ANN401 - its own fields
        return kind(**{each.name: getattr(self, each.name) for each in fields(self)} | more)

    def list_namespace(self, namespace: str | None, names: Names) -> Listing:
        """Reads a namespace into snapshots. They may be stale, so `refresh` before a write."""
        read = self._read_few if are_few(names) else self._read_all
        services, claimed, specs, reading_workers = read(namespace, names)
        clusters: defaultdict[Key, dict[str, Cluster]] = defaultdict(dict)  # each service's, by UID
        for cluster, claimants in claimed:
            for key in claimants:
                clusters[key][cluster.uid] = cluster
        workers, pod_failure = None, None
        try:
            workers = reading_workers.result(self.api.deadline.length * _POD_WAIT)
        except (RaydriftError, TimeoutError) as error:
            # Only a shrink needs the Pods, and it reads its own.
            pod_failure = str(error) or "The list of Pods is too slow."
        listing = Listing([], [], pod_failure)
        for service in services:
            its_clusters = tuple(clusters[service.key].values())
            snapshot = Snapshot(service, its_clusters, desired_spec(service, specs.get))
            in_hand = service.configmap is None or service.configmap in specs
            (listing.complete if in_hand else listing.lacking_spec).append(
                _with_workers(snapshot, workers)
            )
        return listing

    def services(self, namespace: str | None, names: Names) -> list[Service]:
        """Lists the managed services that have these names."""
        coverage = self._coverage(namespace)
        sifts = not self.selector_given and coverage.goes_beyond_the_label

        def convert(raw: Json) -> Service | None:
            labels = raw["metadata"].get("labels") or {}
            managers = coverage.managers_of(decode_key(raw), labels)
            hidden = "deletionTimestamp" in raw["metadata"] and not self.with_deleted
            if hidden or (sifts and not self._selects(managers, labels)):
                return None
            return decode_service(raw, managers)

        try:
            selector = None if sifts else self.selector
            return list_named(self._bulk, SERVICES, namespace, names, convert, selector=selector)
        except RefusedError as error:
            if error.reason == "BadRequest" and self.selector not in {None, DEFAULT_SELECTOR}:
                raise UsageError(f"--selector is not a label selector: {error.detail}.") from None
            raise

    def snapshot_of(self, service: Service) -> Snapshot:
        """Reads a service's spec and the clusters that its status names, but no workers."""
        named = (self.cluster(Key(service.key.namespace, name)) for _, name in service.named)
        return self.with_spec(Snapshot(service, tuple(filter(None, named)), Spec("")))

    def service(self, key: Key) -> Service | None:
        """Reads one managed service. It uses a list, so that the server applies the selector."""
        return next(iter(self.services(key.namespace, frozenset([key.name]))), None)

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
                str(key), self._configmap_names_in(key.namespace).renamings(snapshot.service)
            )

        return replace(snapshot, desired=desired_spec(snapshot.service, read))

    def configmap_keys(self, namespace: str | None) -> list[Key]:
        return self.api.list_metadata(CONFIGMAPS, namespace, decode_key, None)

    def refresh(self, snapshot: Snapshot, *, clusters: bool, workers: bool) -> Snapshot | None:
        """Reads a service and its spec again. Returns None if it is no longer managed.

        The clusters are read first. So the spec is never older than one that another run has
        applied to them, and a pod that they name but that is not listed has really gone.
        """
        if clusters:
            names = [name for _, name in snapshot.service.named]
            fresh = (self.cluster(Key(snapshot.service.key.namespace, name)) for name in names)
            others = (cluster for cluster in snapshot.clusters if cluster.name not in names)
            snapshot = replace(snapshot, clusters=(*filter(None, fresh), *others))
        if workers:
            found = self._workers_of(snapshot.service.key.namespace, snapshot.clusters)
            snapshot = _with_workers(snapshot, found)
        service = self.service(snapshot.service.key)
        return self.with_spec(replace(snapshot, service=service)) if service else None

    def unchanged(self, namespace: str | None, snapshots: Iterable[Snapshot]) -> set[Key]:
        """Returns the services whose RayService and ConfigMap are still as in their snapshot."""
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

    def specs(
        self, namespace: str | None, wanted: Wanted, name: str | None = None
    ) -> dict[Key, Spec]:
        """Lists the labelled ConfigMaps. One that is not wanted is neither parsed nor kept."""

        def convert(raw: Json) -> tuple[Key, Spec] | None:
            key = decode_key(raw)
            is_wanted = key in wanted() and configmap_size(raw) <= _LARGE_SPEC
            return (key, decode_configmap(raw)) if is_wanted else None

        api = self.api if name else self._bulk
        return dict(
            filter(None, api.list_all(CONFIGMAPS, namespace, convert, DEFAULT_SELECTOR, name))
        )

    def _read_all(self, namespace: str | None, names: Names) -> _Objects:
        """Lists services, clusters, specs and pods in parallel, and decodes only what is in use."""
        services = in_background(lambda: self.services(namespace, names))
        claims = _derived_later(services, Claims)
        configmaps = _derived_later(services, lambda found: {each.configmap for each in found})

        def read_clusters() -> list[Claimed]:
            listed = self._bulk.list_all(
                CLUSTERS, namespace, lambda raw: claims().decode(raw), _NOT_OF_A_JOB
            )
            return self._with_unlisted(claims(), listed, _MOST_LOOKUPS)

        specs = in_background(lambda: self.specs(namespace, configmaps))
        clusters = in_background(read_clusters)
        containers = _derived_later(clusters, lambda found: _ray_containers(c for c, _ in found))
        read_workers = partial(self._workers, self._bulk, namespace, WORKER_PODS, containers)
        workers = in_background(lambda: read_workers() if self.pods else None)
        return services.result(), clusters.result(), specs.result(), workers

    def _read_few(self, namespace: str | None, names: Names) -> _Objects:
        services = self.services(namespace, names)
        claims = Claims(services)
        selectors = (
            f"{_NOT_OF_A_JOB},{_in_selector(label, bare(names))}" for label in SERVICE_LABELS
        )
        listed = [
            cluster
            for selector in selectors
            for cluster in self.api.list_all(CLUSTERS, namespace, claims.decode, selector)
        ]
        claimed = self._with_unlisted(claims, listed, 2 * len(services))
        clusters = [cluster for cluster, _ in claimed]
        workers = in_background(
            lambda: self._workers_of(namespace, clusters) if self.pods else None
        )
        wanted, specs = {service.configmap for service in services}, dict[Key, Spec]()
        for key in filter(None, wanted):
            specs |= self.specs(key.namespace, lambda: wanted, key.name)
        return services, claimed, specs, workers

    @property
    def _bulk(self) -> Api:
        return replace(self.api, cached=self.from_cache)

    def _configmap_names_in(self, namespace: str) -> ConfigMapNames:
        """Lists a namespace's ConfigMap names. They are only for advice, so it asks once."""
        if namespace not in self._configmap_names:
            keys: list[Key] = []
            with suppress(RaydriftError):
                keys = self.once(self.api.deadline).configmap_keys(namespace)
            self._configmap_names[namespace] = ConfigMapNames(key.name for key in keys)
        return self._configmap_names[namespace]

    def _coverage(self, namespace: str | None) -> Coverage:
        return self.finder.coverage(self.api, namespace) if self.finder else Coverage()

    def _selects(self, managers: Sequence[Installation], labels: Mapping[str, str]) -> bool:
        by_installation = bool(managers) and not self.selector_given
        return by_installation or matcher(self.selector or DEFAULT_SELECTOR)(labels)

    def _workers_of(
        self, namespace: str | None, clusters: Sequence[Cluster]
    ) -> _WorkersByCluster | None:
        names, containers = (cluster.name for cluster in clusters), _ray_containers(clusters)
        selector = f"{WORKER_PODS},{_in_selector(CLUSTER_LABEL, names)}"
        return self._workers(self.api, namespace, selector, lambda: containers)

    def _workers(
        self, api: Api, namespace: str | None, selector: str, wanted: Callable[[], _Containers]
    ) -> _WorkersByCluster | None:
        """Lists the wanted clusters' workers. None without the permission, as under `any`."""

        def convert(raw: Json) -> tuple[Key, Worker] | None:
            meta = raw["metadata"]
            cluster = Key(meta["namespace"], meta["labels"].get(CLUSTER_LABEL, ""))
            containers = wanted().get(cluster)
            return None if containers is None else (cluster, read_worker(raw, containers))

        try:
            pods = api.list_all(PODS, namespace, convert, selector)
        except RefusedError as error:
            if error.status == 403:
                return None
            raise
        found: _WorkersByCluster = {}
        for cluster, worker in filter(None, pods):
            found.setdefault(cluster, []).append(worker)
        return found

    def _with_unlisted(
        self, claims: Claims, listed: list[Claimed | None], most: int
    ) -> list[Claimed]:
        found = list(filter(None, listed))
        absent = sorted(claims.named.keys() - {cluster.key for cluster, _ in found})
        unlisted = filter(None, map(self.cluster, absent[:most]))
        return [*found, *((cluster, claims.named[cluster.key]) for cluster in unlisted)]


def _derived_later(items: Future[list[T]], derive: Callable[[list[T]], V]) -> Callable[[], V]:
    """Returns a function that waits for the items and gives `derive` of them.

    A failed read counts as no items, since whoever reads them reports the failure.
    """
    return in_background(lambda: derive([] if items.exception() else items.result())).result


def _ray_containers(clusters: Iterable[Cluster]) -> _Containers:
    return {cluster.key: cluster.layout.ray_containers for cluster in clusters}


def _in_selector(label: str, names: Iterable[str]) -> str:
    """Makes the selector `label in (names)`, without the names that are too long for a label."""
    return f"{label} in ({','.join(sorted(name for name in names if len(name) <= 63))})"


def _with_workers(snapshot: Snapshot, found: _WorkersByCluster | None) -> Snapshot:
    if found is None:
        return replace(snapshot, workers=None)
    return replace(
        snapshot, workers={c.name: tuple(found.get(c.key, ())) for c in snapshot.clusters}
    )
