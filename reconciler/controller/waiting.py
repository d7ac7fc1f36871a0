"""Looks at services again and again, until they are ready or time is up."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError, RaydriftError
from reconciler.base.threads import side_by_side
from reconciler.kube.api import Api
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.snapshot import Key, Snapshot
from reconciler.observe.causes import has_older_spec, head_troubles, kuberays_warning
from reconciler.plan.findings.workers import their_words
from reconciler.plan.step import seconds_to_next_look
from reconciler.report.publish.progress import Progress

Missing = Mapping[Key, list[str]]

_SHORTEST_PAUSE = 2.0
_AFTER_A_FAILED_LIST = 6.0
# The status that shows a spec as taken still has Serve's health from before it. KubeRay's next
# reconcile, two seconds later, asks Ray again.
_FOR_SERVES_HEALTH = 5.0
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
    api: Api, services: Iterable[ServiceOutcome], lacking: Callable[[ServiceOutcome], list[str]]
) -> Missing:
    """What each lacks, and any reason that KubeRay or the head's pod gives."""
    lacks = [(each.snapshot, lacking(each)) for each in services]
    unsure = {s.service.key: s for s, lines in lacks if not lines and s.service.may_await_kuberay}
    unrolled = side_by_side(
        lambda key: _unrolled(api, unsure[key]), unsure, lambda key: key.namespace, api.deadline
    )
    for snapshot, lines in lacks:
        found = unrolled.get(snapshot.service.key, [])
        lines.extend([str(found)] if isinstance(found, RaydriftError) else found)
    api = replace(api, deadline=api.deadline.within(_SECONDS_TO_EXPLAIN), attempts=1)
    for snapshot, lines in [each for each in lacks if each[1]][:_MOST_EXPLAINED]:
        lines.extend(_reasons(api, snapshot))
    return {snapshot.service.key: lines for snapshot, lines in lacks}


def _unrolled(api: Api, snapshot: Snapshot) -> list[str]:
    """For a service that looks ready, but whose status does not tell what KubeRay has taken."""
    service = snapshot.service
    return [
        f"KubeRay has not taken the latest spec: {cluster.name} was made from an older one."
        for _, cluster in snapshot.managed[-1:]
        if service.rolls and has_older_spec(api, service, cluster)
    ]


def _reasons(api: Api, snapshot: Snapshot) -> Iterator[str]:
    """No verdict rests on them, so a failure to read them is borne."""
    service, warning = snapshot.service, ""
    if service.awaits_kuberay or service.serve_trouble or len(snapshot.managed) != 1:
        with suppress(RaydriftError):
            warning = kuberays_warning(api, service)
    if warning:
        yield f"KubeRay reports: {their_words(warning)}"
    elif service.awaits_kuberay:
        yield (
            "Check that the operator runs, and read its log, or its Events with "
            f"`kubectl describe rayservice {service.key.name} -n {service.key.namespace}`."
        )
    for _, cluster in snapshot.managed if snapshot.workers is not None else ():
        with suppress(RaydriftError):
            for pod, trouble in (
                head_troubles(api, cluster) if cluster.head_unready else {}
            ).items():
                yield f"Pod {pod}: {their_words(trouble)}"


def passes_until_ready(
    look: Callable[[], Look | None],
    until: Deadline,
    ends: Callable[[Report], bool] = lambda _report: False,
) -> tuple[Report | None, Missing]:
    """The last report, and what it lacks. `look` gives None for a pass that was cut short.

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
    asked_for = [_AFTER_A_FAILED_LIST if report.unread else _SHORTEST_PAUSE]
    asked_for += map(seconds_to_next_look, report.services)
    if ready and any(each.snapshot.service.tracks_generation for each in report.services):
        asked_for.append(_FOR_SERVES_HEALTH)
    return max(asked_for)
