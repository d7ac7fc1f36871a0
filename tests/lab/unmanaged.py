"""A running service that raydrift does not manage yet, for `adopt`."""

from tests.lab.namespace import cluster_spec

LIVE = {"gpu": (3, 1, 4)}


def unmanaged(ns, name, own=LIVE, live=LIVE, labels=None, **annotations):
    annotations = {f"raydrift.io/{key}": value for key, value in annotations.items()}
    service = ns.service(name, cluster_spec(own), labels=labels or {}, annotations=annotations)
    ns.cluster(f"{name}-active", service, cluster_spec(live))
    ns.name_clusters(name, active=f"{name}-active")
