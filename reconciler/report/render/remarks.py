"""What `diff` says about a service besides its counts, in the table and in Markdown alike."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reconciler.base.text import plural, some_of
from reconciler.model.layout import Group
from reconciler.model.outcome import Report, ServiceOutcome, State
from reconciler.model.plan import ClusterPlan
from reconciler.model.rollout import Rollout
from reconciler.plan.rollout import new_workers, reset_workers
from reconciler.plan.runs import by_why_no_run_mends, why_no_run_mends
from reconciler.report.render.terms import expiry_remark

STATES = {
    State.FAILED: ("failed", "red"),
    State.INVALID: ("invalid", "red"),
    State.HELD: ("held", "yellow"),
    State.PATCHED: ("drifted", "cyan"),
    State.NO_CLUSTER: ("no-cluster", None),
    State.IN_SYNC: ("in-sync", "green"),
}
MOST_FIELDS = 3


class Remark(NamedTuple):
    label: str
    message: str
    colour: str | None = None


def opening_remarks(service: ServiceOutcome) -> Iterator[Remark]:
    for message in (*service.failures, *service.plan.errors):
        yield Remark("error", message, "red")
    for expiry in service.plan.expiries:
        yield Remark(*expiry_remark(expiry), "yellow")
    yield from _rollout(service)


def hold_remarks(cluster: ClusterPlan) -> Iterator[Remark]:
    for hold in cluster.holds:
        yield Remark(f"hold {hold.reason}", hold.message, "yellow")


def closing_remarks(service: ServiceOutcome) -> Iterator[Remark]:
    plan = service.plan
    for finding in plan.findings:
        on = f" ({finding.cluster})" if finding.cluster else ""
        yield Remark(f"finding {finding.kind}{on}", finding.message, "magenta")
    for message in plan.warnings:
        yield Remark("warning", message, "yellow")
    for message in plan.skipped:
        yield Remark("note", message)


def no_run_remarks(report: Report) -> Iterator[Remark]:
    """Says why no run will mend a drift or end an override, once for each cause."""
    waiting = (s.plan.service for s in report.services if _has_drifted(s) or s.plan.expiries)
    for why, which in by_why_no_run_mends(waiting, report.policy_problems).items():
        yield Remark("no run", f"{which}: {why}", "yellow")


def totals(report: Report) -> str:
    if not report.services:
        none = "No managed service could be read." if report.unread else "No managed service found."
        return f"{none} {some_of(list(report.unlabelled), ' ')}".rstrip()
    states = Counter(service.state for service in report.services)
    parts = [f"{states[state]} {word}" for state, (word, _) in STATES.items() if states[state]]
    text = f"{plural(len(report.services), 'service')}: {', '.join(parts)}."
    proposals = (service.plan.service.proposal for service in report.services)
    rolls = Counter(bool(each.doubt) for each in proposals if each and each.rollout is Rollout.ROLL)
    for doubtful, verb in ((False, "will"), (True, "may")):
        if rolls[doubtful]:
            text += f" {plural(rolls[doubtful], 'service')} {verb} roll."
    text += "".join(f" {sentence}" for sentence in _next_run(report))
    if new := [each for service in report.services for each in new_workers(service.plan)]:
        text += f" New clusters and groups get {_cost(new)}."
    if reset := [each for service in report.services for each in reset_workers(service.plan)]:
        text += f" KubeRay's reset of other groups removes {_cost(reset)}."
    return text


def _next_run(report: Report) -> Iterator[str]:
    def is_left(service: ServiceOutcome) -> bool:
        return bool(why_no_run_mends(service.plan.service, report.policy_problems))

    served = [each for each in report.services if not is_left(each)]
    if any(map(_has_drifted, served)):
        added, removed = _pods_moved(served)
        yield f"The next run adds {added} and removes {removed}."
    if left := [each for each in report.services if is_left(each) and _has_drifted(each)]:
        yield f"No run will mend {some_of([str(each.key) for each in left], ', ')}."
        if any(each.plan.moves for each in left):
            added, removed = _pods_moved(left)
            yield f"A run would add {added} and remove {removed}."


def _has_drifted(service: ServiceOutcome) -> bool:
    return any(cluster.drifted for cluster in service.plan.clusters)


def _pods_moved(services: Iterable[ServiceOutcome]) -> tuple[str, str]:
    """Describes the pods that a run adds to these services, and the pods that it removes."""
    groups = [g for s in services for c in s.plan.clusters for g in c.groups]
    gains = [(group.live, group.observed.pods_gained(group.target)) for group in groups]
    up = [(group, pods) for group, pods in gains if pods > 0]
    down = [(group, -pods) for group, pods in gains if pods < 0]
    return _cost(up), _cost(down)


def signed(number: float) -> str:
    if not number:
        return "0"
    return f"{number:+.0f}" if abs(number) < 1e9 and number == int(number) else f"{number:+.3g}"


def _rollout(service: ServiceOutcome) -> Iterator[Remark]:
    proposal = service.snapshot.service.proposal
    if proposal is None:
        return
    cost, more = _cost(new_workers(service.plan)), len(proposal.fields) - MOST_FIELDS
    fields = ", ".join(proposal.fields[:MOST_FIELDS]) + (f" and {more} more" if more > 0 else "")
    old = [
        (g, g.counts.size * g.pods_per_replica)
        for _, c in service.snapshot.managed[:1]
        for g in c.layout.groups
    ]
    if proposal.rollout is Rollout.CREATE:
        label, message = "new service", f"Its cluster gets {cost}."
    elif proposal.rollout is Rollout.ROLL:
        label = "may roll" if proposal.doubt else "rolls the cluster"
        opening = f"{proposal.doubt} If it rolls, a" if proposal.doubt else "A"
        message = (
            f"{opening} new cluster gets {cost}. The old one, which has {_cost(old)}, runs beside "
            f"it until the switch.{fields and f' Changed: {fields}.'}"
        )
    elif proposal.rollout is Rollout.APPEND:
        label = "adds a group"
        message = (
            f"It gets {cost}. KubeRay also resets the other groups to the RayService's own counts, "
            f"which removes {_cost(reset_workers(service.plan))}. A run restores those it manages."
        )
    else:
        label = "not applied"
        message = f"Rolls are off (upgradeStrategy None), so the cluster keeps its {fields}."
    yield Remark(label, message, "cyan")
    for hold in service.plan.future.holds if service.plan.future else ():
        yield Remark(f"hold {hold.reason} (after the rollout)", hold.message, "yellow")


def _cost(gains: Iterable[tuple[Group, int]]) -> str:
    gains = list(gains)
    gpus = sum(pods * group.gpus_per_pod for group, pods in gains)
    in_gpus = f" ({gpus:g} GPU{'' if gpus == 1 else 's'})" if gpus else ""
    return plural(sum(pods for _, pods in gains), "pod") + in_gpus
