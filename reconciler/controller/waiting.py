"""Looks at services again and again, until they are ready or time is up."""

import time
from collections.abc import Callable, Mapping

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.snapshot import Key
from reconciler.plan.readiness import lacking
from reconciler.plan.step import seconds_to_next_look
from reconciler.report.publish.progress import Progress

Missing = Mapping[Key, list[str]]

_AFTER_A_FAILED_LIST = 6.0
_UNCONFIRMED = "It looked ready once, but time ran out before the second look."


def passes_until_ready(
    one_pass: Callable[[], Report | None],
    until: Deadline,
    awaited: Callable[[ServiceOutcome], bool],
    ends: Callable[[Report], bool] = lambda _report: False,
) -> tuple[Report | None, Missing]:
    """The last report, and what it lacks. `one_pass` gives None for one that was cut short.

    Services must look ready twice in a row: just after an apply, the status is still the old one.
    """
    last: Report | None = None
    missing: Missing = {}
    was_ready = False
    progress = Progress(until)
    while True:
        began = time.monotonic()
        if (report := one_pass()) is None:
            if last and was_ready:
                missing = {each.key: [_UNCONFIRMED] for each in last.services if awaited(each)}
            break
        hopeless = report.nothing_read and last is None  # such as a missing permission
        waited_for = [service for service in report.services if awaited(service)]
        last, missing = report, {s.key: lines for s in waited_for if (lines := lacking(s))}
        progress.show(missing)
        ready = not (missing or report.failed)
        if hopeless or ends(report) or (ready and (was_ready or not waited_for)):
            break
        was_ready = ready
        # A large fleet is read for at most half of the time.
        asked_for = [_AFTER_A_FAILED_LIST] if report.unread else []
        asked_for += map(seconds_to_next_look, report.services)
        pause = max([*asked_for, time.monotonic() - began])
        try:
            until.sleep(min(pause, until.remaining / 2) if ready else pause)
        except OutOfTimeError:
            if not ready:
                break
    return last, missing
