"""Tells from a RayCluster's metadata which services it belongs to, so that no other is decoded."""

from collections import defaultdict
from collections.abc import Iterable

from reconciler.kube.resources import Json
from reconciler.model.snapshot import Cluster, Key, Service
from reconciler.observe.decode import decode_cluster, decode_key, labelled_service

Claimed = tuple[Cluster, set[Key]]  # with the services that it belongs to


class Claims:
    """A service claims the clusters that its status names or it owns, and orphans with its name."""

    def __init__(self, services: Iterable[Service]) -> None:
        self.named: defaultdict[Key, set[Key]] = defaultdict(set)  # services, by the cluster
        self._owners: dict[tuple[str, str | None], Key] = {}  # by namespace, and UID or name
        for service in services:
            namespace = service.key.namespace
            self._owners |= dict.fromkeys([(namespace, service.uid), service.key], service.key)
            for _, name in service.named:
                self.named[Key(namespace, name)].add(service.key)

    def decode(self, raw: Json) -> Claimed | None:
        """None for a cluster that no service claims."""
        meta, key = raw["metadata"], decode_key(raw)
        owners = [each["uid"] for each in meta.get("ownerReferences") or ()]
        found = (self._owners.get((key.namespace, o)) for o in owners or [labelled_service(meta)])
        claimants = {*filter(None, found), *self.named.get(key, ())}
        return (decode_cluster(raw), claimants) if claimants else None
