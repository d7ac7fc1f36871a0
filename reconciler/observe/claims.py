"""Tells from a RayCluster's metadata which services it belongs to, so that no other is decoded."""

from collections import defaultdict
from collections.abc import Iterable

from reconciler.kube.resources import Json
from reconciler.model.snapshot import Cluster, Key, Service
from reconciler.observe.decode import decode_cluster, decode_key, labelled_service

Claimed = tuple[Cluster, set[Key]]  # with the services that it belongs to


class Claims:
    """Matches clusters to services: by a service's status, by owner, or by an orphan's label."""

    def __init__(self, services: Iterable[Service]) -> None:
        self.named: defaultdict[Key, set[Key]] = defaultdict(set)  # services, by the cluster
        self._owners: dict[tuple[str, str | None], Key] = {}  # by namespace, and UID or name
        for service in services:
            namespace = service.key.namespace
            self._owners |= dict.fromkeys([(namespace, service.uid), service.key], service.key)
            for _, name in service.named:
                self.named[Key(namespace, name)].add(service.key)

    def decode(self, raw: Json) -> Claimed | None:
        """Decodes a cluster, with the services that it belongs to. None if there are none."""
        meta, key = raw["metadata"], decode_key(raw)
        owners = [each["uid"] for each in meta.get("ownerReferences") or ()]
        found = (self._owners.get((key.namespace, o)) for o in owners or [labelled_service(meta)])
        claimants = {*filter(None, found), *self.named.get(key, ())}
        return (decode_cluster(raw), claimants) if claimants else None
