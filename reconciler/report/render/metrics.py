"""A report as Prometheus gauges."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import chain, starmap
from typing import cast

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from reconciler.base.text import printable, shorten
from reconciler.model.alerts import Alert
from reconciler.model.health import HealthState
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.plan import ClusterPlan, GroupPlan
from reconciler.model.workers import WorkerTotals
from reconciler.plan.health import health_of
from reconciler.report.render.bounds import MOST_LINES, findings_shown, groups_shown
from reconciler.report.render.problems import problems_of
from reconciler.report.render.terms import first_to_end

Labels = dict[str, str]
Series = Iterable[tuple[Labels, float]]

NAMESPACE_LABEL = "rayservice_namespace"
SERVICE_LABEL = "rayservice"
LAST_SUCCESS = "raydrift_last_success_timestamp_seconds"
PATCH_TIMESTAMP = "raydrift_patch_timestamp_seconds"
LAST_WORKING_RUN = "raydrift_last_working_run_timestamp_seconds"
PROBLEM = "raydrift_problem"
# These raise no alert, and give a row on the dashboard. Any growth is `degraded` for a while.
_RANK_OF_HEALTH = {HealthState.DOWN: 100, HealthState.STUCK: 50, HealthState.DEGRADED: 0}
READ_FAILED = "raydrift_read_failed"
SERVICE_STATE = "raydrift_service_state"

_LONGEST_CAUSE = 500


@dataclass(frozen=True, slots=True)
class RunFacts:
    finished: float
    duration: float


@dataclass(frozen=True, slots=True)
class ReportCollector(Collector):
    """Yields a report's metrics lazily, since a fleet has too many samples to hold in memory."""

    report: Report
    facts: RunFacts
    kept: Mapping[str, Series] = field(default_factory=dict)  # from the last push, by metric
    with_services: bool = True

    def collect(self) -> Iterator[Metric]:
        families = list(self._run_families())
        if self.with_services:
            families += self._service_families()
        for name, text, series in families:
            metric = Metric(name, text, "gauge")
            both = chain(series, self.kept.get(name, ()))
            metric.samples = cast("list[Sample]", starmap(partial(Sample, name), both))
            yield metric

    def _service_families(self) -> Iterator[tuple[str, str, Series]]:
        for name, (text, series) in SERVICE_METRICS.items():
            of_one = partial(series, now=self.facts.finished) if name == PROBLEM else series
            yield name, text, chain.from_iterable(map(of_one, self.report.services))

    def _run_families(self) -> Iterator[tuple[str, str, Series]]:
        success, facts = not self.report.failed, self.facts
        applied = sum(len(service.applied) for service in self.report.services)
        failed = sum(patch.failed for service in self.report.services for patch in service.patches)
        yield (
            "raydrift_patches",
            "Patches in the last run.",
            [({"result": "applied"}, applied), ({"result": "failed"}, failed)],
        )
        yield "raydrift_last_run_timestamp_seconds", "End of the last run.", [({}, facts.finished)]
        yield "raydrift_last_run_success", "1 if the last run succeeded.", [({}, int(success))]
        yield "raydrift_run_duration_seconds", "Length of the last run.", [({}, facts.duration)]
        yield LAST_SUCCESS, "End of the last run that succeeded.", [({}, facts.finished)] * success
        worked = self.with_services and not self.report.nothing_read
        yield (
            LAST_WORKING_RUN,
            "End of the last run that read a namespace and renewed its services' series.",
            [({}, facts.finished)] * worked,
        )
        yield READ_FAILED, "1 if a namespace, or all, could not be read.", _unread(self.report)


def _unread(report: Report) -> Series:
    # Always there, since a push that replaces metrics by name cannot replace one with nothing.
    yield {NAMESPACE_LABEL: ""}, int(report.nothing_read)
    if not report.nothing_read:
        yield from (({NAMESPACE_LABEL: name}, 1) for name in report.unread if name)


def _labels(service: ServiceOutcome, **more: str) -> Labels:
    return {NAMESPACE_LABEL: service.key.namespace, SERVICE_LABEL: service.key.name, **more}


def _groups(service: ServiceOutcome) -> Iterator[tuple[Labels, ClusterPlan, GroupPlan]]:
    for cluster in service.plan.clusters:
        labels = _labels(service, raycluster=cluster.cluster.name, role=cluster.role.value)
        for group in groups_shown(cluster):
            yield labels | {"group": group.name}, cluster, group


def _desired(service: ServiceOutcome) -> Series:
    for labels, _, group in _groups(service):
        for count, value in group.desired.items():
            yield labels | {"field": str(count)}, value


def _live(service: ServiceOutcome) -> Series:
    for labels, _, group in _groups(service):
        for count in group.desired:
            yield labels | {"field": str(count)}, group.live.counts[count]


def _detected(service: ServiceOutcome) -> Series:
    for labels, cluster, group in _groups(service):
        yield labels, service.drift_detected(cluster, group)


def _remaining(service: ServiceOutcome) -> Series:
    for labels, _, group in _groups(service):
        yield labels, len(group.drift)


def _workers(service: ServiceOutcome) -> Series:
    for labels, _, group in _groups(service):
        if (workers := group.observed.workers) is not None:
            census = WorkerTotals.of(workers)
            yield labels | {"status": "running"}, census.running
            yield labels | {"status": "ready"}, census.ready
            yield labels | {"status": "pending"}, census.pending


def _gpus(service: ServiceOutcome) -> Series:
    for labels, _, group in _groups(service):
        if (workers := group.observed.workers) is not None:
            yield labels, WorkerTotals.of(workers).running * group.live.gpus_per_pod


def _end_of(what: str, service: ServiceOutcome) -> Series:
    for expiry in first_to_end(service.plan.expiries).get(what, ())[:1]:
        term = expiry.term
        who_and_why = {"set_by": printable(term.by), "reason": printable(term.reason)}
        yield _labels(service, **who_and_why), term.until.timestamp()


def _pods_lost(service: ServiceOutcome) -> Series:
    for what, expiries in first_to_end(service.plan.expiries).items():
        yield _labels(service, of=what), sum(expiry.pods_lost for expiry in expiries)


def _problems(service: ServiceOutcome, now: float) -> Series:
    moment = datetime.fromtimestamp(now, UTC)
    # A service that was not compared keeps the series of the last push.
    health = health_of(service.snapshot, moment) if service.compared else None
    health_rank = _RANK_OF_HEALTH.get(health.state) if health else None
    for each in problems_of(service, now)[:MOST_LINES]:
        cause = printable(shorten(each.cause, _LONGEST_CAUSE))
        about = {"alert": each.alert, "reason": each.reason, "runbook": each.alert.lower()}
        # Wrong counts are the likely cause of bad health, so their runbook comes before its own.
        explains_health = each.alert in {Alert.PERSISTENT, Alert.FLAPPING} and each.rank > 0
        rank = each.rank + (health_rank or 0) * explains_health
        yield _labels(service, **about, cause=cause, **each.subject), rank
    if health and health_rank is not None:
        cause = printable(shorten(health.summary, _LONGEST_CAUSE))
        state = health.state.value
        yield _labels(service, reason=state, runbook=state, cause=cause), health_rank


def _state(service: ServiceOutcome) -> Series:
    return [(_labels(service, state=service.state.value), 1)]


def _invalid(service: ServiceOutcome) -> Series:
    return [(_labels(service), 1)] if service.plan.spec_problems else []


def _holds(service: ServiceOutcome) -> Series:
    for cluster in service.plan.clusters:
        for reason in dict.fromkeys(hold.reason for hold in cluster.holds):  # as in `_findings`
            yield _labels(service, raycluster=cluster.cluster.name, reason=reason.value), 1


def _findings(service: ServiceOutcome) -> Series:
    # The Pushgateway refuses a whole push over one repeated series.
    for cluster, kind in dict.fromkeys((f.cluster, f.kind) for f in findings_shown(service)):
        yield _labels(service, raycluster=cluster or "", kind=kind.value), 1


def _patch_times(service: ServiceOutcome) -> Series:
    times = {p.plan.cluster.name: p.time for p in service.applied}
    return [(_labels(service, raycluster=cluster), when) for cluster, when in times.items()]


def _patch_failures(service: ServiceOutcome) -> Series:
    clusters = {patch.plan.cluster.name for patch in service.patches if patch.failed}
    return [(_labels(service, raycluster=cluster), 1) for cluster in sorted(clusters)]


SERVICE_METRICS: dict[str, tuple[str, Callable[..., Series]]] = {
    "raydrift_desired_replicas": ("A managed count, as desired.", _desired),
    "raydrift_live_replicas": ("A managed count, as the run left it.", _live),
    "raydrift_drift_detected": ("Counts that differed before the run.", _detected),
    "raydrift_drift_remaining": ("Counts that differed after the run.", _remaining),
    "raydrift_workers": ("Worker pods, as the run saw them.", _workers),
    "raydrift_gpus": ("GPUs of the running worker pods.", _gpus),
    "raydrift_paused_until_timestamp_seconds": ("When a pause ends.", partial(_end_of, "pause")),
    "raydrift_override_until_timestamp_seconds": (
        "When an override ends.",
        partial(_end_of, "override"),
    ),
    "raydrift_pods_lost_at_expiry": ("Pods that go when a pause or an override ends.", _pods_lost),
    SERVICE_STATE: ("The state in which the run left a service.", _state),
    PROBLEM: ("One series for each problem. The value is its severity.", _problems),
    "raydrift_spec_invalid": ("A spec is missing, invalid or names an unknown group.", _invalid),
    "raydrift_hold": ("Drift that is deliberately left.", _holds),
    "raydrift_finding": ("A problem that no patch of counts can mend.", _findings),
    PATCH_TIMESTAMP: ("When the last run patched a cluster.", _patch_times),
    "raydrift_patch_failed": ("The last run failed to patch a cluster.", _patch_failures),
}
