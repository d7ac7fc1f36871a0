"""`raydrift scale`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import click

from reconciler.cli.connection import connect, on_stop_signal, started
from reconciler.cli.options import Access, ObjectName, access_options, limit_options
from reconciler.cli.term import end_of, for_option, reason_option
from reconciler.deadline import Timetable
from reconciler.errors import ExitStatus, InvalidError
from reconciler.model.counts import MAX_COUNT
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.plan import Policy
from reconciler.model.snapshot import Key, Service, Snapshot
from reconciler.model.temporary import Override, Term
from reconciler.plan.fleet import first_outcome
from reconciler.plan.overrides import with_overrides
from reconciler.publish.logs import log_failures
from reconciler.render.terms import override_text
from reconciler.spec.annotations import OVERRIDE, format_time
from reconciler.spec.reader import nearest
from reconciler.spec.temporary import write_overrides
from reconciler.text import printable, quote


def _sizes(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for text in given:
        match = re.fullmatch(r"(.+)=(0|[1-9][0-9]{0,9})", text, re.DOTALL)
        if match is None or int(match[2]) > MAX_COUNT:
            raise click.BadParameter(f"{quote(text)} is not a group and a size, such as gpu=6.")
        if match[1] in sizes:
            raise click.BadParameter(f"group {quote(match[1])} is given twice.")
        sizes[match[1]] = int(match[2])
    return sizes


@click.command(short_help="Give groups another size for a while, at once.")
@click.argument("name", type=ObjectName())
@click.argument("sizes", metavar="GROUP=N...", nargs=-1, required=True, callback=_sizes)
@for_option
@reason_option
@access_options(fleet=False)
@limit_options
def scale(  # noqa: PLR0913 - one argument for each group of options
    *,
    name: str,
    sizes: dict[str, int],
    duration: timedelta,
    reason: str,
    access: Access,
    policy: Policy,
) -> ExitStatus:
    """Override the replicas of worker groups for a while, and apply that at once.

    Bounds widen to admit N. Under autoscaling N is the minimum. Runs keep the size through a roll,
    and take it back at the end. `raydrift resume` ends it sooner.

    The CronJob's limits do not bind this command, but they bind all that the CronJob does later.
    The exit status is 5 if the override is stored but held back.

    \b
    Example:
      raydrift scale llm gpu=6 -n serving --for 2h --reason INC-1
    """
    from reconciler.apply.annotate import Annotations, annotate, who_am_i
    from reconciler.publish.events import OVERRIDDEN, EventRecorder
    from reconciler.quotas import with_quota_warnings
    from reconciler.read.survey import not_managed
    from reconciler.runner import sweep_aloud

    times = Timetable.of(started(), access.timeout, pushes=False)
    on_stop_signal(times.stop)
    reader, scope = connect(access, times.work, [name])
    policy = replace(policy, groups=frozenset(sizes))  # other drift is for the CronJob's limits
    found = times.work.call(lambda: reader.service(Key(str(scope.namespaces[0]), name)))
    if found is None:
        raise InvalidError(not_managed(name, scope.namespaces, access.selector))
    term = Term(end_of(duration), who_am_i(reader.api), reason)
    warnings: list[str] = []

    def stored(service: Service) -> Annotations:
        planned = _planned(reader.snapshot_of(service), sizes, term, policy)
        (checked,) = with_quota_warnings(reader.api, Report((planned,))).services
        warnings[:] = checked.plan.warnings[len(planned.plan.warnings) :]
        return {OVERRIDE: write_overrides(planned.plan.service.settings.overrides)}

    service = times.work.call(lambda: annotate(reader, found, stored))
    texts = [override_text(Override(group, size, term)) for group, size in sizes.items()]
    click.echo("\n".join(f"{service.key}: stored the override of {text}." for text in texts))
    events = EventRecorder(replace(reader.api, deadline=times.closing))
    events.record(service, OVERRIDDEN, f"Overrode {', and '.join(texts)}.")
    report = sweep_aloud(reader, scope, policy, events)
    log_failures(report)
    for outcome in report.services:
        warnings += outcome.plan.warnings
        lines = [*_results(outcome, sizes), *(f"warning: {each}" for each in warnings)]
        click.echo("\n".join(f"  {printable(line)}" for line in lines))
    click.echo(
        f"At {format_time(term.until)} the usual counts return. To end it sooner, run "
        f"`raydrift resume {name} -n {service.key.namespace}`."
    )
    events.finish()
    if report.failed:
        return ExitStatus.FAILED
    if report.not_found or any(outcome.plan.errors for outcome in report.services):
        return ExitStatus.INVALID
    clusters = [plan for outcome in report.services for plan in outcome.plan.clusters]
    nowhere = clusters and set(sizes) - {group.name for plan in clusters for group in plan.groups}
    return ExitStatus.UNMET if report.drifted or nowhere else ExitStatus.OK


def _planned(
    snapshot: Snapshot, sizes: Mapping[str, int], term: Term, policy: Policy
) -> ServiceOutcome:
    """The plan with the new overrides. Raises InvalidError unless runs could keep and end them."""
    service, now = snapshot.service, datetime.now(UTC)
    settings = replace(service.settings, overrides=with_overrides(snapshot, sizes, term, now))
    overridden = replace(snapshot, service=replace(service, settings=settings))
    # At its end too: an override can hide an error in the spec, and would then never be undone.
    plans = (first_outcome(overridden, Policy(), moment).plan for moment in (now, term.until))
    if errors := [error for plan in plans for error in plan.errors]:
        raise InvalidError(
            f"Nothing was changed, because no run patches an invalid service. {errors[0]}. Correct "
            "that, or `raydrift pause` the service and edit its RayCluster."
        )
    layouts = [service.layout, *(cluster.layout for _, cluster in snapshot.managed)]
    known = sorted({group.name for layout in layouts for group in layout.groups})
    for name in sizes:
        if name not in known:
            guess, some = nearest(name, known[:200]), ", ".join(map(quote, known[:10])) or "none"
            advice = f"did you mean {quote(guess)}?" if guess else f"it has {some}."
            raise InvalidError(f"RayService {service.key} has no group {quote(name)}; {advice}")
    return first_outcome(overridden, policy, now)


def _results(outcome: ServiceOutcome, sizes: Mapping[str, int]) -> Iterator[str]:
    plan = outcome.plan
    yield from plan.errors
    if outcome.failures:
        yield "It could not be applied everywhere. The next run tries again."
    elif not (plan.clusters or plan.errors):
        yield "There is no cluster yet. A run applies it once there is."
    for each in plan.clusters:
        cluster = each.cluster
        for name in sizes:
            group = cluster.layout.group(name)
            if group is None:
                yield f"{cluster.name} ({each.role}) has no group {quote(name)}."
                continue
            counts = group.counts
            size = "autoscales" if cluster.layout.autoscaling else f"has replicas {counts.replicas}"
            yield (
                f"{cluster.name} ({each.role}): {quote(name)} {size}, "
                f"minReplicas {counts.minimum}, maxReplicas {counts.maximum}."
            )
        for hold in each.holds:
            yield f"hold {hold.reason}: {hold.message}"
