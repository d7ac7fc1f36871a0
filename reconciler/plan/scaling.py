"""Whether `raydrift scale` may store an override."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from reconciler.base.errors import InvalidError
from reconciler.base.text import printable, quote
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Cluster, Role, Snapshot
from reconciler.model.temporary import Term
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.desired import desire
from reconciler.plan.facts import gather_facts
from reconciler.plan.limits import workers_over_limit
from reconciler.plan.outcome import first_outcome
from reconciler.plan.overrides.counts import with_overrides
from reconciler.rules.spelling import nearest


def plan_scale(
    snapshot: Snapshot, sizes: Mapping[str, int], term: Term, policy: Policy, now: datetime
) -> ServiceOutcome:
    """Plans with the new overrides. Raises InvalidError unless runs could keep and end them."""
    service = snapshot.service
    settings = replace(service.settings, overrides=with_overrides(snapshot, sizes, term, now))
    overridden = replace(snapshot, service=replace(service, settings=settings))
    # Plan its end too: an override can hide an error in the spec, and would then never be undone.
    plans = (first_outcome(overridden, Policy(), moment).plan for moment in (now, term.until))
    if errors := [error for plan in plans for error in plan.errors]:
        raise InvalidError(
            f"Nothing was changed, because no run patches an invalid service. {errors[0]}. Correct "
            "that, or `raydrift pause` the service and edit its RayCluster."
        )
    check_groups(snapshot, sizes)
    _check_size(overridden, policy, now)
    return first_outcome(overridden, policy, now)


def check_groups(snapshot: Snapshot, names: Iterable[str]) -> None:
    service = snapshot.service
    known = sorted({group.name for layout in snapshot.layouts for group in layout.groups})
    for name in names:
        if name not in known:
            guess, some = nearest(name, known[:200]), ", ".join(map(quote, known[:10])) or "none"
            advice = f"did you mean {quote(guess)}?" if guess else f"it has {some}."
            raise InvalidError(f"RayService {service.key} has no group {quote(name)}; {advice}")


def _check_size(snapshot: Snapshot, policy: Policy, now: datetime) -> None:
    """Refuses a size above maxWorkers, even in a pause, after which the limit would hold it."""
    service = snapshot.service
    if (limit := policy.under(service.installations).max_workers) is None:
        return
    overridden = frozenset(each.group for each in service.settings.overrides_at(now))
    policy = replace(policy, groups=overridden)  # earlier ones too, which a pause may be holding
    to_come = Role.PENDING, Cluster(service.key, "", now, service.layout)
    for role, cluster in snapshot.managed or [to_come]:
        case = Circumstances(snapshot, role, cluster, policy, now)
        counts = {
            each.observed.name: each.usual for each in gather_facts(desire(case), case).groups
        }
        if workers := workers_over_limit(cluster, counts, limit):
            names = ", ".join(printable(each.name) for each in service.installations)
            given = "max_workers" in policy.given
            whose = "--max-workers" if given else f"the maxWorkers of installation {names}"
            raise InvalidError(
                f"Nothing was changed: that would allow {workers} worker pods, and {whose} is "
                f"{limit}. Ask for fewer, or pass a higher --max-workers."
            )
