"""The pause and the overrides that are in force, and the pods that will go when each ends."""

from dataclasses import replace
from datetime import datetime

from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.temporary import Expiry
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.desired import desire
from reconciler.plan.facts import gather_facts
from reconciler.plan.wanted import want


def expiries(
    snapshot: Snapshot, policy: Policy, now: datetime, *, is_valid: bool
) -> tuple[Expiry, ...]:
    settings = snapshot.service.settings
    if not (settings.paused_until or settings.overrides):
        return ()

    def pods_lost(moment: datetime, only: str | None = None) -> int:
        """Counts the pods that runs will remove from `moment` on, of one group or of all."""
        lost, groups = 0, policy.groups
        if only is not None:
            groups = frozenset([only]) if groups is None else groups & {only}
        for role, cluster in snapshot.managed if is_valid and policy.may_shrink else ():
            case = Circumstances(snapshot, role, cluster, replace(policy, groups=groups), moment)
            facts = gather_facts(desire(case), case)
            for move in () if facts.standstills else want(facts, case):
                lost += max(0, -move.group.pods_gained(move.to))
        return lost

    found = [
        Expiry(each.term, pods_lost(each.term.until, each.group), each)
        for each in sorted(settings.overrides_at(now), key=lambda each: each.term.until)
    ]
    if pause := settings.pause_at(now):
        found.insert(0, Expiry(pause, pods_lost(pause.until)))
    return tuple(found)
