"""The worker pods that a manifest starts through KubeRay, and not through a patch."""

from datetime import datetime

from reconciler.model.counts import Field
from reconciler.model.snapshot import Group, Rollout, Snapshot


def new_workers(snapshot: Snapshot, now: datetime) -> list[tuple[Group, int]]:
    """Each new group with its pods, once a run has given it the desired counts."""
    service = snapshot.service
    if service.proposal is None or service.proposal.rollout is Rollout.BLOCKED:
        return []
    existing = set()
    if service.proposal.rollout is Rollout.APPEND:
        existing = {group.name for _, each in snapshot.managed for group in each.layout.groups}
    desired = {group.name: group.counts for group in snapshot.desired.groups}
    overrides = {each.group: each.replicas for each in service.settings.overrides_at(now)}
    found = []
    for group in service.layout.groups:
        counts = dict(desired.get(group.name, {}))
        if service.layout.autoscaling:
            counts.pop(Field.REPLICAS, None)
        size = overrides.get(group.name, group.counts.merged(counts).size)
        if group.name not in existing:
            found.append((group, size * group.pods_per_replica))
    return found
