"""Whether the runs that a command counts on will come, and whose limits they obey."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from reconciler.base.text import printable, shorten, some_of
from reconciler.model.condition import Reason
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.policy import Installation, Policy, patching
from reconciler.model.snapshot import Service

_LONGEST_CAUSE = 400
_VALUES = {
    "scale_down": "scaleDown",
    "max_scale_down": "maxScaleDown",
    "max_shrinks": "maxShrinks",
    "max_workers": "maxWorkers",
}


def why_none_is_scheduled(service: Service, policy_problems: Collection[str] | None) -> str | None:
    """Says why no CronJob patches the service. None unless every policy could be read."""
    if policy_problems is None or policy_problems or not service.opted_in:
        return None
    if patching(service.installations):
        return None
    return some_of([_why_idle(each) for each in service.installations], " ") or (
        "No installation covers this service, so no CronJob or hook patches it. Check the "
        f"`scope` and `selector` of yours, which must reach namespace {service.key.namespace}."
    )


def why_no_run_mends(service: Service, policy_problems: Collection[str] | None) -> str | None:
    """Says why nobody can count on a run: none is scheduled, or its patches fail."""
    causes = [why_none_is_scheduled(service, policy_problems)]
    if service.opted_in and (last := service.published) and last.reason == Reason.PATCH_FAILED:
        cause = printable(shorten(last.message, _LONGEST_CAUSE))
        causes.append(f"Runs fail to mend it for as long as this lasts: {cause}")
    return " ".join(filter(None, causes)) or None


def by_why_no_run_mends(
    services: Iterable[Service], policy_problems: Collection[str] | None
) -> dict[str, str]:
    """Groups services by why no run mends them, so that each cause is said once."""
    keys = defaultdict(list)
    for service in services:
        if why := why_no_run_mends(service, policy_problems):
            keys[why].append(str(service.key))
    return {why: some_of(its, ", ") for why, its in keys.items()}


def overlap_warnings(outcome: ServiceOutcome, policy: Policy) -> Iterator[str]:
    """Warns where several CronJobs will mend a service's drift, each within other limits."""
    cronjobs = patching(outcome.plan.service.installations)
    differing = [
        value
        for name, value in _VALUES.items()
        if name not in policy.given and len({each.settings.get(name) for each in cronjobs}) > 1
    ]
    if differing and any(cluster.drifted for cluster in outcome.plan.clusters):
        names = some_of([printable(each.name) for each in cronjobs], " and ")
        yield (
            f"Installations {names} each patch this service, and differ in {', '.join(differing)}. "
            "A CronJob obeys only its own values, so the loosest take effect. Narrow a `selector` "
            "or a `scope`, so that one installation covers the service."
        )


def _why_idle(installation: Installation) -> str:
    name = printable(installation.name)
    if not installation.scheduled:
        return (
            f"Installation {name} has only a hook, which runs only with a release. "
            "Turn its `cronJob.enabled` on."
        )
    if installation.suspended:
        namespace, cronjob = installation.suspended
        return (
            f"CronJob {namespace}/{cronjob} of installation {name} is suspended. Unset its "
            "spec.suspend, and the chart's value `suspend` if that is set."
        )
    return f"Installation {name} only observes. Turn its `observe` or `dryRun` off."
