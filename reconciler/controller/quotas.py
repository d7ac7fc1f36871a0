"""Adds ResourceQuota warnings to a plan. Only a namespace that would grow costs a request."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from reconciler.base.errors import OutOfTimeError, RaydriftError
from reconciler.base.threads import stream
from reconciler.kube.api import Api
from reconciler.kube.quantities import amount
from reconciler.kube.resources import QUOTAS, Json
from reconciler.model.outcome import Report
from reconciler.model.snapshot import Key
from reconciler.plan.findings.quota import Growth, QuotaLine, excesses, growth_of

_AT_ONCE = 8
_MOST_SECONDS = 5  # only a warning rests on them
_SCOPES_OF_WORKERS = {"NotTerminating", "NotBestEffort"}


def with_quota_warnings(api: Api, report: Report) -> Report:
    """Silent about a quota that the caller may not read."""
    growth: defaultdict[str, dict[Key, Growth]] = defaultdict(dict)
    for service in report.services:
        if changes := growth_of(service):
            growth[service.key.namespace][service.key] = changes
    api = replace(api, deadline=api.deadline.within(_MOST_SECONDS), attempts=1)

    def check(namespace: str) -> Iterator[tuple[Key, str]]:
        if any(pods > 0 for changes in growth[namespace].values() for _, pods in changes):
            with suppress(RaydriftError):
                quotas = api.list_all(QUOTAS, namespace, _lines)
                yield from excesses(growth[namespace], (line for each in quotas for line in each))

    warnings: defaultdict[Key, list[str]] = defaultdict(list)
    with suppress(OutOfTimeError):
        for key, warning in stream([(n, check(n)) for n in growth], _AT_ONCE, api.deadline):
            warnings[key].append(warning)
    services = (
        replace(each, plan=replace(each.plan, warnings=(*each.plan.warnings, *warnings[each.key])))
        if each.key in warnings
        else each
        for each in report.services
    )
    return replace(report, services=tuple(services))


def _lines(raw: Json) -> list[QuotaLine]:
    """Empty for a quota that may not cover workers, such as that of one priority class."""
    spec, used = raw.get("spec") or {}, (raw.get("status") or {}).get("used") or {}
    if spec.get("scopeSelector") or not _SCOPES_OF_WORKERS.issuperset(spec.get("scopes") or ()):
        return []
    return [
        QuotaLine(raw["metadata"]["name"], resource, amount(hard), amount(used.get(resource, "0")))
        for resource, hard in (spec.get("hard") or {}).items()
    ]
