"""What a tenant can store to make a run slow or large. The API server accepts all of it."""

import json

from tests.lab.namespace import OPERATOR_ANNOTATIONS, cluster_spec

ONE, TWO = (1, 1, 1), (2, 2, 2)
OVERRIDE, OWED = "raydrift.io/override", "raydrift.io/owed"
_STRANGER = {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "x", "uid": "x"}}


def overrides(count):
    """For the groups g0, g1 and so on. Each ends at another second."""
    entries = {
        f"g{n}": {
            "replicas": 1,
            "until": f"2999-01-01T{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}Z",
        }
        for n in range(count)
    }
    return json.dumps(entries, separators=",:")


def owed_lines(count):
    record = {"until": "2999-01-01T00:00:00Z", "before": {"replicas": 1}, "written": {}}
    lines = (json.dumps({"group": f"g{n}"} | record, separators=",:") for n in range(count))
    return "\n".join(lines)


def annotate_cluster(ns, cluster, key, value):
    ns.patch("RayCluster", cluster, {"metadata": {"annotations": {key: value}}})


def clear(ns):
    for kind in ("RayService", "RayCluster", "ConfigMap"):
        ns.plane.request("DELETE", ns.path(kind))


def _huge_overrides(ns):
    for number in range(10):
        ns.managed(f"s{number}", annotations={OVERRIDE: overrides(4500)})


def _overrides_at_the_limit(ns):
    groups = {f"g{number}": ONE for number in range(100)}
    for number in range(10):
        ns.managed(
            f"s{number}", live=groups, desired=groups, annotations={OVERRIDE: overrides(100)}
        )


def _strangers_with_huge_records(ns):
    annotations = OPERATOR_ANNOTATIONS | {OWED: owed_lines(3000)}
    for number in range(60):
        ns.cluster(f"c{number}", _STRANGER, cluster_spec({"gpu": ONE}), annotations=annotations)


def _own_clusters_with_huge_records(ns):
    for number in range(60):
        ns.managed(f"s{number}")
        annotate_cluster(ns, f"s{number}-active", OWED, owed_lines(3000))


def _many_annotations(ns):
    near_ours = {f"raydrift{number:x}": "" for number in range(20_000)}
    for number in range(10):
        ns.managed(f"s{number}", annotations=near_ours)


HOSTILE = {
    "10 services with 4,500 overrides each": _huge_overrides,
    "10 services with 100 groups, all overridden": _overrides_at_the_limit,
    "10 services with 20,000 annotations each": _many_annotations,
    "60 clusters of no service, with records of 250 kB": _strangers_with_huge_records,
    "60 managed clusters with records of 250 kB": _own_clusters_with_huge_records,
}
