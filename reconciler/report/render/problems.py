"""What a run found wrong with a service. Each alert is one of these, once it has lasted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from reconciler.base.text import plural, quote, some_of
from reconciler.model.alerts import ALERT_FOR, Alert
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import ClusterPlan, Finding, HoldReason
from reconciler.plan.findings.reverts import is_undone, may_be_undone
from reconciler.report.render.terms import first_to_end, term_text

_NOTICE = timedelta(minutes=30)  # before the end of a pause or an override that takes workers
_OF_ONE_CLUSTER = {Alert.DANGLING_CLUSTER, Alert.GANG_STALE}


@dataclass(frozen=True, slots=True)
class Problem:
    alert: Alert
    reason: str  # a hold's, a finding's kind, or a state
    cause: str
    subject: Mapping[str, str] = field(default_factory=dict)  # labels that tell its alerts apart
    clears_by_itself: bool = False  # usually, so nobody is needed unless it lasts

    @property
    def rank(self) -> int:
        """The problem's severity. The higher, the worse."""
        return 0 if self.clears_by_itself else len(Alert) - list(Alert).index(self.alert)


def problems_of(service: ServiceOutcome, now: float) -> list[Problem]:
    """Gives the worst problem for each alert and subject. `now` is a Unix time."""
    found = [*_failures(service)]
    if service.compared:
        found += (Problem(Alert.INVALID_SPEC, "invalid", e) for e in service.plan.errors[:1])
        found += (p for each in service.plan.findings for p in _of_finding(service, each))
        for cluster in service.plan.clusters:
            found += (*_drift(service, cluster), *_holds(cluster), *_drain(cluster))
        found += _scale_downs_ahead(service, now)
    worst: dict[object, Problem] = {}
    for each in sorted(found, key=lambda problem: -problem.rank):
        worst.setdefault((each.alert, *each.subject.values()), each)
    return list(worst.values())


def _failures(service: ServiceOutcome) -> Iterator[Problem]:
    """Yields the service's failure, unless a patch failed: the drift then has its own alert."""
    if service.error and not any(patch.failed for patch in service.patches):
        yield Problem(Alert.SERVICE_FAILING, "failed", service.error)


def _of_finding(service: ServiceOutcome, finding: Finding) -> Iterator[Problem]:
    alert = ALERT_FOR[finding.kind]
    # That finding also foretells a patch that a hold keeps back.
    if alert and (alert is not Alert.GANG_STALE or service.applied):
        subject = {"raycluster": finding.cluster or ""} if alert in _OF_ONE_CLUSTER else {}
        yield Problem(alert, finding.kind, finding.message, subject)


def _drift(service: ServiceOutcome, left: ClusterPlan) -> Iterator[Problem]:
    """Yields drift that no hold explains: what is left, and what was mended but may come back."""
    patches = service.patches_of(left.cluster)
    found = patches[0].plan if patches else left
    if any(patch.failed for patch in patches) or (left.drifted and not left.holds):
        yield Problem(
            Alert.PERSISTENT, "failed", " ".join([_differences(found), *service.failures])
        )
    elif is_undone(found) or (patches and may_be_undone(found)):
        writer = found.cluster.last_writer
        by = f" Its groups were last written by {quote(writer.manager)}." if writer else ""
        yield Problem(Alert.PERSISTENT, "drifted", _differences(found) + by, clears_by_itself=True)


def _differences(plan: ClusterPlan) -> str:
    counts = [
        f"{quote(group.name)} {count} {group.live.counts[count]}, not {group.wanted[count]}"
        for group in plan.groups
        for count in group.drift
    ]
    return f"The run found {some_of(counts)}." if counts else "Its workers could not be changed."


def _holds(plan: ClusterPlan) -> Iterator[Problem]:
    observed = any(hold.reason is HoldReason.OBSERVE for hold in plan.holds)
    for hold in plan.holds:
        alert = ALERT_FOR[hold.reason]
        # One replacement after another may go on for hours, and keeps no change waiting.
        excused = alert is Alert.HELD_TOO_LONG and (
            observed or (hold.clears_by_itself and not plan.drifted)
        )
        if alert and alert is not Alert.DRAIN_STUCK and not excused:
            yield Problem(alert, hold.reason, hold.message, clears_by_itself=hold.clears_by_itself)


def _drain(plan: ClusterPlan) -> Iterator[Problem]:
    """Yields the cluster's unfinished drain.

    The problem names a worker, so that the next drain's alert has a delay of its own. A drain mark
    shows a drain even while Ray does not answer.
    """
    holds = sorted(plan.holds, key=lambda hold: ALERT_FOR[hold.reason] is not Alert.DRAIN_STUCK)
    pods = {pod for hold in holds for pod in hold.pods}.union(
        *(g.observed.marked for g in plan.groups)
    )
    if holds and pods:
        subject = {"raycluster": plan.cluster.name, "worker": min(pods)}
        yield Problem(
            Alert.DRAIN_STUCK, "draining", holds[0].message, subject, holds[0].clears_by_itself
        )


def _scale_downs_ahead(service: ServiceOutcome, now: float) -> Iterator[Problem]:
    for what, expiries in first_to_end(service.plan.expiries).items():
        term, lost = expiries[0].term, sum(each.pods_lost for each in expiries)
        if lost and term.until.timestamp() - now <= _NOTICE.total_seconds():
            cause = (
                f"The {what} lasts {term_text(term)}. Then {plural(lost, 'worker pod')} will go."
            )
            yield Problem(Alert.SCALE_DOWN_AHEAD, what, cause, {"of": what})
