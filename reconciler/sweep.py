"""One pass over the fleet: read, plan and apply, with every part failing on its own."""

import random
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from reconciler.apply.gate import Gate
from reconciler.apply.mend import Mending, PatchListener
from reconciler.errors import OutOfTimeError, UsageError, explain
from reconciler.model.report import Report
from reconciler.read.fleet import Fleet

T = TypeVar("T")
_Work = list[tuple[Mending, Future[None] | None]]

NAMESPACES_AT_ONCE = 4
SERVICES_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Scope:
    namespaces: tuple[str | None, ...]  # None stands for all of them
    names: frozenset[str] = frozenset()


def sweep(fleet: Fleet, gate: Gate, scope: Scope, on_patch: PatchListener | None = None) -> Report:
    """Without `on_patch` it only plans."""
    deadline = fleet.api.deadline
    surveyors = ThreadPoolExecutor(NAMESPACES_AT_ONCE)
    menders = ThreadPoolExecutor(SERVICES_AT_ONCE)

    def survey(namespace: str | None) -> _Work:
        snapshots = _shuffled(fleet.survey(namespace, scope.names))
        mendings = [Mending(snapshot, fleet, gate, on_patch) for snapshot in snapshots]
        return [(m, menders.submit(m.finish) if m.look() else None) for m in mendings]

    work: _Work = []
    unread: dict[str | None, str] = {}
    try:
        surveys = {name: surveyors.submit(survey, name) for name in _shuffled(scope.namespaces)}
        for namespace, surveying in surveys.items():
            try:
                work += deadline.wait_for(surveying)
            except UsageError:
                raise
            except Exception as error:  # noqa: BLE001 - one namespace must not stop the rest
                unread[namespace] = explain(error)
        for mending, finishing in work:
            try:
                if finishing:
                    deadline.wait_for(finishing)
            except OutOfTimeError as error:
                mending.fail(error)
    finally:
        for pool in (surveyors, menders):
            pool.shutdown(wait=False, cancel_futures=True)
    reports = [mending.report for mending, _ in work if mending.report.patches or not mending.gone]
    absent = () if unread else sorted(scope.names - {report.key.name for report in reports})
    return Report(
        services=tuple(sorted(reports, key=lambda report: report.key)),
        unread=unread,
        blind=len(unread) == len(scope.namespaces),
        not_found=tuple(not_managed(name, scope.namespaces, fleet.selector) for name in absent),
    )


def not_managed(name: str, namespaces: Iterable[str | None], selector: str | None) -> str:
    where = ", ".join(f"namespace {each}" if each else "any namespace" for each in namespaces)
    if selector is None:
        return f"There is no RayService {name} in {where}; check the name and -n."
    return f"No RayService {name} in {where} matches {selector}; check the name, -n and its labels."


def _shuffled(items: Iterable[T]) -> list[T]:
    """A run keeps no state. Chance gives each its turn when time or shrinks run out."""
    shuffled = list(items)
    random.shuffle(shuffled)
    return shuffled
