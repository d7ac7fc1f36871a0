"""Adds ResourceQuota warnings to a plan. Only a namespace that would grow costs a request."""

from collections import defaultdict
from dataclasses import replace

from reconciler.base.errors import RaydriftError
from reconciler.base.threads import side_by_side
from reconciler.kube.api import Api
from reconciler.kube.resources import QUOTAS, Json
from reconciler.model.outcome import Report
from reconciler.model.snapshot import Key
from reconciler.plan.findings.quota import Growth, QuotaLine, excesses, growth_of
from reconciler.rules.quantities import amount

_MOST_SECONDS = 5  # only a warning rests on them
_SCOPES_OF_WORKERS = {"NotTerminating", "NotBestEffort"}


def with_quota_warnings(api: Api, report: Report) -> Report:
    """Warns of each growth that a quota would refuse. A quota that cannot be read is skipped."""
    growth: defaultdict[str, dict[Key, Growth]] = defaultdict(dict)
    for service in report.services:
        if changes := growth_of(service):
            growth[service.key.namespace][service.key] = changes
    api = api.briefly(_MOST_SECONDS)

    def check(namespace: str) -> list[tuple[Key, str]]:
        quotas = api.list_all(QUOTAS, namespace, _quota_lines)
        return list(excesses(growth[namespace], (line for each in quotas for line in each)))

    growing = (
        namespace
        for namespace, services in growth.items()
        if any(pods > 0 for changes in services.values() for _, pods in changes)
    )
    warnings: defaultdict[Key, list[str]] = defaultdict(list)
    for found in side_by_side(check, growing, lambda _: None, api.deadline).values():
        for key, warning in () if isinstance(found, RaydriftError) else found:
            warnings[key].append(warning)
    services = (
        replace(each.with_warnings(warnings[each.key]), outgrows_quota=True)
        if each.key in warnings
        else each
        for each in report.services
    )
    return replace(report, services=tuple(services))


def _quota_lines(raw: Json) -> list[QuotaLine]:
    """Decodes a quota's limits. Empty if it may not cover workers, as one for a priority class."""
    spec, used = raw.get("spec") or {}, (raw.get("status") or {}).get("used") or {}
    if spec.get("scopeSelector") or not _SCOPES_OF_WORKERS.issuperset(spec.get("scopes") or ()):
        return []
    return [
        QuotaLine(raw["metadata"]["name"], resource, amount(hard), amount(used.get(resource, "0")))
        for resource, hard in (spec.get("hard") or {}).items()
    ]
