"""Plans what is left to do for a service, given what this run has done to it so far."""

from dataclasses import replace
from datetime import datetime

from reconciler.base.errors import explain
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.plan.permits import NO_PERMITS, Permits, allowance_of
from reconciler.plan.service import plan_service


def first_outcome(
    snapshot: Snapshot, policy: Policy, now: datetime, permits: Permits = NO_PERMITS
) -> ServiceOutcome:
    return plan_again(ServiceOutcome(snapshot, ServicePlan(snapshot.service)), policy, now, permits)


def plan_again(
    outcome: ServiceOutcome, policy: Policy, now: datetime, permits: Permits
) -> ServiceOutcome:
    allowances = {
        cluster.uid: allowance_of(outcome, cluster, permits)
        for _, cluster in outcome.snapshot.managed
    }
    try:
        plan = plan_service(outcome.snapshot, policy, now, allowances, outcome.ray_answers)
    except Exception as error:  # noqa: BLE001 - one service must not stop the rest
        return replace(outcome, error=explain(error), compared=False)
    if any(patch.after for patch in outcome.patches):
        # These stay as they were before the patch: new workers, for one, are not missing yet.
        plan = replace(plan, findings=outcome.plan.findings, warnings=outcome.plan.warnings)
    return replace(outcome, plan=plan)
