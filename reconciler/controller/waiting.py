"""Looks at services again and again, until they are ready or time is up."""

import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError, RaydriftError
from reconciler.base.threads import side_by_side
from reconciler.kube.api import Api
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.snapshot import Cluster, Key, Snapshot
from reconciler.observe.causes import has_older_spec, head_troubles, kuberays_warning
from reconciler.plan.findings.workers import their_words
from reconciler.plan.readiness import ROLLS_ARE_OFF, changes_needing_rolls
from reconciler.plan.step import seconds_to_next_look
from reconciler.report.publish.progress import Progress

Missing = Mapping[Key, list[str]]

_SHORTEST_PAUSE = 2.0
_PAUSE_AFTER_FAILED_LIST = 6.0
# The status that shows a spec as taken still has Serve's health from before it. KubeRay's next
# reconcile, two seconds later, asks Ray again.
_SECONDS_FOR_SERVE_HEALTH = 5.0
_MOST_EXPLAINED = 20  # services in one look, since each costs requests
_SECONDS_TO_EXPLAIN = 5.0
_UNCONFIRMED = "It looked ready once, but time ran out before the second look."


class Look(NamedTuple):
    report: Report
    lacks: Missing  # of each service that is waited for; nothing, if it is ready

    @property
    def missing(self) -> Missing:
        return {key: lines for key, lines in self.lacks.items() if lines}

    @property
    def generations(self) -> dict[Key, int]:
        awaited = (each for each in self.report.services if each.key in self.lacks)
        return {each.key: each.snapshot.service.generation for each in awaited}


def judge(
    api: Api,
    services: Iterable[ServiceOutcome],
    lacking: Callable[[ServiceOutcome], list[str]],
    applied: Container[Key] = (),
) -> Missing:
    """Says what each service lacks, with any reason that KubeRay or the head's pod gives.

    A service in `applied` must have the pods of its manifest, even if its rolls are off.
    """
    snapshots, lacks, unsure = {}, {}, []
    for outcome in services:
        key, service = outcome.key, outcome.snapshot.service
        snapshots[key], lacks[key] = outcome.snapshot, lacking(outcome)
        if key in applied:
            lacks[key] += changes_needing_rolls(outcome.snapshot)
        if not lacks[key] and (service.may_await_kuberay if service.rolls else key in applied):
            unsure.append(key)

    def check(key: Key) -> list[str]:
        return _older_spec_messages(api, snapshots[key])

    for key, found in side_by_side(check, unsure, lambda key: key.namespace, api.deadline).items():
        lacks[key] = [str(found)] if isinstance(found, RaydriftError) else found

    brief = api.briefly(_SECONDS_TO_EXPLAIN)
    for key in [key for key, lines in lacks.items() if lines][:_MOST_EXPLAINED]:
        lacks[key] += _reported_causes(brief, snapshots[key])
    return lacks


def _older_spec_messages(api: Api, snapshot: Snapshot) -> list[str]:
    """Reports a cluster made from an older spec, where the service's status does not show that."""
    service = snapshot.service
    for _, cluster in snapshot.managed[-1:]:
        if has_older_spec(api, service, cluster):
            old = (
                f"KubeRay has not taken the latest spec: {cluster.name} was made from an older one."
            )
            return [old] if service.rolls else [old, ROLLS_ARE_OFF]
    return []


def _reported_causes(api: Api, snapshot: Snapshot) -> Iterator[str]:
    """Yields the reasons that KubeRay and the head's pod give. A failed read is ignored."""
    service, warning = snapshot.service, ""
    if service.deleting:
        return
    if service.awaits_kuberay or service.serve_trouble or len(snapshot.managed) != 1:
        with suppress(RaydriftError):
            warning = kuberays_warning(api, service)
    if warning:
        yield f"KubeRay reports: {their_words(warning)}"
    elif service.awaits_kuberay and not service.refusal:
        yield (
            "Check that the operator runs, and read its log, or its Events with "
            f"`kubectl describe rayservice {service.key.name} -n {service.key.namespace}`."
        )
    for _, cluster in snapshot.managed:
        with suppress(RaydriftError):
            if _lacks_pods_unexplained(snapshot, cluster) and (
                said := kuberays_warning(api, cluster)
            ):
                yield f"{cluster.name}: KubeRay reports: {their_words(said)}"
        with suppress(RaydriftError):
            if cluster.unready_head and snapshot.workers is not None:
                for pod, trouble in head_troubles(api, cluster).items():
                    yield f"Pod {pod}: {their_words(trouble)}"


def _lacks_pods_unexplained(snapshot: Snapshot, cluster: Cluster) -> bool:
    """Whether the pod count is wrong and the status gives no cause. An Event may have it."""
    workers = snapshot.workers_of(cluster)
    made = (cluster.available_workers or 0) if workers is None else len(workers)
    return made != cluster.layout.pods and not cluster.failure


def passes_until_ready(
    look: Callable[[], Look | None],
    until: Deadline,
    ends: Callable[[Report], bool] = lambda _report: False,
) -> tuple[Report | None, Missing]:
    """Repeats `look` until the services are ready. Returns the last report and what is missing.

    `look` returns None for a pass that was cut short.
    The same specs must look ready twice in a row: just after an apply, the status is the old one.
    """
    last: Look | None = None
    ready = False
    progress = Progress(until)
    while True:
        began = time.monotonic()
        if (seen := look()) is None:
            break
        report = seen.report
        hopeless = report.nothing_read and last is None  # such as a missing permission
        confirms = not seen.lacks or (ready and last and last.generations == seen.generations)
        last, ready = seen, not (seen.missing or report.failed)
        progress.show(seen.missing)
        if hopeless or ends(report) or (ready and confirms):
            return report, seen.missing
        # A large fleet is read for at most half of the time.
        pause = max(_pause(report, ready=ready), time.monotonic() - began)
        try:
            until.sleep(min(pause, until.remaining / 2) if ready else pause)
        except OutOfTimeError:
            if not ready:
                break
    if last is None:
        return None, {}
    return last.report, {key: [_UNCONFIRMED] for key in last.lacks} if ready else last.missing


def _pause(report: Report, *, ready: bool) -> float:
    asked_for = [_PAUSE_AFTER_FAILED_LIST if report.unread else _SHORTEST_PAUSE]
    asked_for += map(seconds_to_next_look, report.services)
    if ready and any(each.snapshot.service.tracks_generation for each in report.services):
        asked_for.append(_SECONDS_FOR_SERVE_HEALTH)
    return max(asked_for)
