"""Turns a cluster's plan into a JSON Patch that fails if anything the plan used has changed.

A resourceVersion would be simpler, but status updates and the autoscaler would starve it.
"""

from datetime import datetime

from reconciler.kube.resources import Json
from reconciler.model.counts import FIELDS, Field
from reconciler.model.layout import Group
from reconciler.model.plan import ClusterPlan, GroupPlan
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Cluster
from reconciler.plan.findings.reverts import record_of
from reconciler.rules.annotations import KUBERAY_VERSION, OWED, PATCHED
from reconciler.rules.holds import KUBERAY, QUEUE_LABEL
from reconciler.spec.owed import write_owed
from reconciler.spec.patched import write_patched

# A JSON pointer and the exact value stored there, None if absent.
Guard = tuple[str, object]

_GROUPS = "/spec/workerGroupSpecs"
_TO_DELETE = "workersToDelete"


def build_patch(plan: ClusterPlan, owner_uid: str, policy: Policy, now: datetime) -> list[Json]:
    cluster = plan.cluster
    groups = cluster.layout.groups
    moving = {group.observed.position: group for group in plan.groups if group.writes}
    owner = cluster.owner_uids.index(owner_uid)
    guards = [*_cluster_guards(cluster), (f"/metadata/ownerReferences/{owner}/uid", owner_uid)]
    if policy.max_workers is not None:  # the limit rests on every group, and on there being no more
        guards.append((f"{_GROUPS}/-1/groupName", groups[-1].name))
    for position, group in enumerate(groups):
        move = moving.get(position)
        if move is None and policy.max_workers is None:
            continue
        # The autoscaler's `replicas` matters only to whether a lower maximum takes workers away.
        lowers = move is not None and move.target.maximum < group.counts.maximum
        size_matters = lowers and policy.max_scale_down is not None
        guards += _group_guards(
            position, group, with_replicas=size_matters or not cluster.layout.autoscaling
        )
    guards += (
        _to_delete_guard(move.observed.position, move.live)
        for move in moving.values()
        if move.to_delete is not None or (move.lowers and not cluster.layout.autoscaling)
    )
    names = [_to_delete_write(move) for move in moving.values() if move.to_delete is not None]
    tests = [{"op": "test", "path": path, "value": value} for path, value in guards]
    # `add` also replaces, and works where the count is absent.
    writes = [
        {"op": "add", "path": f"{_GROUPS}/{position}/{change.field}", "value": change.new}
        for position, group in moving.items()
        for change in group.changes_to(group.target)
    ]
    return [*tests, *writes, *names, *_record_writes(plan, now)]


def missed_counts(plan: ClusterPlan, cluster: Cluster) -> list[str]:
    """Lists the ways in which `cluster` differs from what the plan's patch should have left."""
    recorded = (plan.owed, plan.replacements) == (cluster.owed, cluster.replacements)
    missed = [] if recorded else [f"{OWED} is not as it was sent"]
    for group in (group for group in plan.groups if group.writes):
        found = cluster.layout.group(group.name)
        if found and group.to_delete not in {None, found.to_delete or ()}:
            missed.append(f"{_TO_DELETE} is not as it was sent")
        for field in FIELDS:
            if field is Field.REPLICAS and cluster.layout.autoscaling:
                continue
            if found is None or found.counts[field] != group.target[field]:
                actual = found.counts[field] if found else "gone"
                missed.append(f"{field} is {actual}, not {group.target[field]}")
    return missed


def _to_delete_guard(position: int, live: Group) -> Guard:
    """Guards all of `workersToDelete`, so that a name another writer adds is not lost or missed."""
    inner = "" if "scaleStrategy" in live.unset else f"/{_TO_DELETE}"
    return f"{_GROUPS}/{position}/scaleStrategy{inner}", live.to_delete


def _to_delete_write(group: GroupPlan) -> Json:
    path, _ = _to_delete_guard(group.observed.position, group.live)
    value = group.to_delete if path.endswith(_TO_DELETE) else {_TO_DELETE: group.to_delete}
    return {"op": "add", "path": path, "value": value}


def _record_writes(plan: ClusterPlan, now: datetime) -> list[Json]:
    """Writes the cluster's records in the same patch as its counts. An empty one is removed."""
    texts = {OWED: write_owed(plan.owed, plan.replacements)} if plan.records else {}
    if plan.moves:
        texts[PATCHED] = write_patched(record_of(plan, now))
    if texts and "annotations" in plan.cluster.unset:
        return [{"op": "add", "path": "/metadata/annotations", "value": texts}]
    paths = {"/metadata/annotations/" + key.replace("/", "~1"): text for key, text in texts.items()}
    return [
        {"op": "add", "path": path, "value": text} if text else {"op": "remove", "path": path}
        for path, text in paths.items()
    ]


def _cluster_guards(cluster: Cluster) -> list[Guard]:
    guards: list[Guard] = [("/metadata/uid", cluster.uid), ("/metadata/deletionTimestamp", None)]
    for key, value in (
        ("enableInTreeAutoscaling", cluster.layout.autoscaling),
        ("suspend", cluster.suspended),
        ("managedBy", KUBERAY if cluster.other_manager is None else cluster.other_manager),
    ):
        guards.append((f"/spec/{key}", None if key in cluster.unset else value))
    for section, key, entry in (
        ("labels", QUEUE_LABEL, cluster.queue),
        ("annotations", KUBERAY_VERSION, cluster.operator_version),
        # Each `scale` changes this, which stops a patch that was planned before it.
        ("annotations", OWED, cluster.owed_text),
    ):
        # A patch cannot test for an absent key inside a map that is itself absent.
        inner = "" if section in cluster.unset else "/" + key.replace("/", "~1")
        guards.append((f"/metadata/{section}{inner}", entry))
    return guards


def _group_guards(position: int, group: Group, *, with_replicas: bool) -> list[Guard]:
    values: dict[str, str | int | bool | None] = {
        "groupName": group.name,
        "numOfHosts": group.hosts,
        "suspend": group.suspend,
    }
    for field in FIELDS:
        if with_replicas or field is not Field.REPLICAS:
            values[field] = None if field in group.unset else group.counts[field]
    return [(f"{_GROUPS}/{position}/{key}", value) for key, value in values.items()]
