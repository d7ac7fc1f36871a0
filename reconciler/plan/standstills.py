"""The holds that leave a whole cluster as it is."""

from collections.abc import Iterator

from reconciler.base.text import printable, quote
from reconciler.model.plan import Hold, HoldReason
from reconciler.plan.circumstances import Circumstances
from reconciler.rules.annotations import MODE
from reconciler.rules.holds import standstill_reasons
from reconciler.rules.times import format_time, is_in_force


def standstills(case: Circumstances) -> Iterator[Hold]:
    service, settings = case.service, case.service.settings
    if not service.opted_in:
        yield Hold(
            HoldReason.UNMANAGED,
            "The service has not opted in, so no run patches it. To manage it, start with "
            f"`raydrift adopt {service.key.name} -n {service.key.namespace}`.",
        )
    names = standstill_reasons(
        service,
        case.cluster,
        observing=case.policy.observe,
        mode=settings.mode,
        paused=is_in_force(settings.paused_until, case.now),
    )
    for reason in map(HoldReason, names):
        if service.opted_in or reason is not HoldReason.OBSERVE:
            yield Hold(reason, _explain_standstill(reason, case))


def _explain_standstill(reason: HoldReason, case: Circumstances) -> str:
    service, settings, cluster = case.service, case.service.settings, case.cluster
    if reason is HoldReason.OBSERVE:
        return _explain_observing(case)
    if reason is HoldReason.PAUSED and settings.paused_until:
        only = " --only pause" if settings.overrides_at(case.now) else ""  # or both would end
        return (
            f"Paused until {format_time(settings.paused_until)}. To end it sooner, run "
            f"`raydrift resume {service.key.name} -n {service.key.namespace}{only}`."
        )
    if reason is HoldReason.SUSPENDED:
        return (
            f"The {'service' if service.suspended else 'cluster'} is suspended. "
            "Unset its spec.suspend, and the counts follow."
        )
    if reason is HoldReason.KUEUE:
        queue = service.queue or cluster.queue or ""
        return (
            f"A patch would bypass the quota of Kueue queue {quote(queue)}. Change the counts "
            f"through Kueue. {MODE}=enforce overrides this, but before Kueue 0.17 a patch then "
            "deletes every pod of the cluster, the head too."
        )
    manager = service.other_manager or cluster.other_manager or ""
    return f"spec.managedBy names {quote(manager)}. Change the counts through that controller."


def _explain_observing(case: Circumstances) -> str:
    installations = case.service.installations
    if not case.policy.observe:
        return f"The service is only observed. Remove {MODE} to patch."
    if installations and "observe" not in case.policy.given:
        return (
            f"Installation {printable(installations[0].name)} only observes. Turn its "
            "`observe` off, or patch once with `raydrift run --no-observe`."
        )
    return "This run only observes. Drop --observe to patch."
