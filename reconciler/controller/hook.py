"""What `run --hook` does beyond a run. `plan/release.py` says which problems fail a release."""

from dataclasses import replace
from datetime import datetime

from reconciler.act.release import record_release
from reconciler.base.errors import RaydriftError
from reconciler.kube.api import Api
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.plan.readiness import is_left_alone
from reconciler.plan.release import is_invalid_by_hand
from reconciler.report.publish.progress import log_unrecorded


def as_a_hook_sees(report: Report, now: datetime) -> Report:
    """Turns the errors that the release did not cause into warnings."""

    def excused(service: ServiceOutcome) -> ServiceOutcome:
        if not is_invalid_by_hand(service, now):
            return service
        plan = service.plan
        warnings = (*plan.errors, *plan.warnings)
        return replace(service, plan=replace(plan, errors=(), warnings=warnings))

    return replace(report, services=tuple(map(excused, report.services)))


def record_releases(api: Api, report: Report) -> None:
    """Records the release on each service's clusters, and only logs a failure to do so.

    Without the record, the next hook only judges more changes.
    """
    for service in report.services:
        try:
            if not is_left_alone(service):
                record_release(api, service.snapshot)
        except RaydriftError as error:
            log_unrecorded(service.key, str(error))
            if api.deadline.remaining <= 0:
                return
