"""How much of a run's output one service may fill."""

from collections.abc import Sequence

from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import ClusterPlan, Finding, GroupPlan

MOST_LINES = 20  # of one kind
MOST_GROUPS = 50  # of one cluster
_LONGEST_NAME = 253  # of a group, which every series repeats; KubeRay cannot run one above 63


def groups_shown(cluster: ClusterPlan) -> Sequence[GroupPlan]:
    """The groups to report. Those with drift come first, so that no alert is lost."""
    groups = [group for group in cluster.groups if len(group.name) <= _LONGEST_NAME]
    if len(groups) <= MOST_GROUPS:
        return groups
    return sorted(groups, key=lambda group: not group.drift)[:MOST_GROUPS]


def findings_shown(service: ServiceOutcome) -> list[Finding]:
    """The findings to report. Some of every kind are kept, so that no alert is lost."""
    by_kind: dict[str, list[Finding]] = {}
    for finding in service.plan.findings:
        by_kind.setdefault(finding.kind, []).append(finding)
    return [finding for findings in by_kind.values() for finding in findings[:MOST_LINES]]


def omissions(service: ServiceOutcome) -> list[str]:
    """What the log and the metrics leave out."""
    plan = service.plan
    left_out = {
        "errors": len(plan.errors) - MOST_LINES,
        "warnings": len(plan.warnings) - MOST_LINES,
        "notes": len(plan.skipped) - MOST_LINES,
        "findings": len(plan.findings) - len(findings_shown(service)),
        "groups": sum(len(each.groups) - len(groups_shown(each)) for each in plan.clusters),
        "changes": sum(max(0, len(patch.changes) - 3 * MOST_GROUPS) for patch in service.patches),
    }
    return [f"{what}: {count}" for what, count in left_out.items() if count > 0]
