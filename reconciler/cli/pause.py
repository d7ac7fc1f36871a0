"""`raydrift pause` and `raydrift resume`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

import click
from click.core import ParameterSource

from reconciler.base.errors import ExitStatus, OutOfTimeError, RaydriftError
from reconciler.base.threads import side_by_side
from reconciler.cli.access import Access
from reconciler.cli.connection import begin_writing, connect, times_for_annotating
from reconciler.cli.options import ServiceName, access_options, check_names_or_all
from reconciler.cli.output import say
from reconciler.cli.term import end_of, for_option, reason_option
from reconciler.model.snapshot import Key, Service
from reconciler.model.temporary import Term
from reconciler.plan.overrides.counts import ended, still_needed
from reconciler.plan.runs import by_why_no_run_mends
from reconciler.report.publish.logs import log_failure
from reconciler.report.render.terms import override_text, term_text
from reconciler.rules.annotations import OVERRIDE, PAUSE_NOTE, PAUSED_UNTIL
from reconciler.rules.times import format_time, is_in_force
from reconciler.spec.temporary import write_overrides, write_pause_note

if TYPE_CHECKING:
    from reconciler.act.annotate import Annotations
    from reconciler.observe.fleet import FleetReader

_EVENTS_AT_ONCE = 16  # more than a namespace's patches, so that few are waiting when time is up

_names = click.argument("names", metavar="[NAME]...", nargs=-1, type=ServiceName())
_all = click.option(
    "--all", "everything", is_flag=True, help="Every managed service, with -n or -A."
)


class _Done(NamedTuple):
    sentences: list[str]
    event: tuple[str, str] | None = None  # its reason and message


_Action = Callable[["FleetReader", Service, str], _Done]  # the text is the caller's name


@click.command(short_help="Stop patching services for a while.")
@_names
@_all
@for_option
@reason_option
@access_options(fleet=True)
def pause(
    *, names: tuple[str, ...], everything: bool, duration: timedelta, reason: str, access: Access
) -> ExitStatus:
    """Leave the counts of RayServices alone for a while. Their drift is still reported.

    With --all, a pause that would last longer stays as it is.

    \b
    Example:
      raydrift pause llm -n serving --for 2h --reason INC-1
    """
    from reconciler.act.annotate import annotate
    from reconciler.report.publish.events import PAUSED

    def pause_one(reader: "FleetReader", service: Service, caller: str) -> _Done:
        now = reader.api.now()
        term = Term(end_of(duration, now), caller, reason, since=now.replace(microsecond=0))

        def outlasts(earlier: Term | None) -> bool:
            return everything and earlier is not None and earlier.until > term.until

        def paused(fresh: Service) -> "Annotations":
            if outlasts(earlier := fresh.settings.pause_at(now)):
                return {}
            note = replace(term, since=(earlier and earlier.since) or term.since)
            return {PAUSED_UNTIL: format_time(term.until), PAUSE_NOTE: write_pause_note(note)}

        earlier = annotate(reader, service, paused).settings.pause_at(now)
        if earlier and outlasts(earlier):
            return _Done([f"{service.key} keeps its longer pause {term_text(earlier)}."])
        sentences = [f"{service.key} is paused until {format_time(term.until)}."]
        if earlier:
            sentences.append(f"{service.key}: this replaces the pause {term_text(earlier)}.")
        return _Done(sentences, (PAUSED, f"Paused {term_text(term)}."))

    return _for_each(pause_one, names, access, everything=everything)


@click.command(short_help="End a pause or a `scale` now.")
@_names
@_all
@click.option("--only", type=click.Choice(["pause", "override"]), help="End this kind alone.")
@reason_option
@access_options(fleet=True)
def resume(
    *, names: tuple[str, ...], everything: bool, only: str | None, reason: str, access: Access
) -> ExitStatus:
    """End the pause and the overrides of RayServices. A run then restores the desired counts.

    With --all it ends only pauses, and lists the overrides that stay. --only override ends those.

    \b
    Example:
      raydrift resume llm -n serving
    """
    from reconciler.act.annotate import annotate
    from reconciler.report.publish.events import RESUMED

    if everything and only is None:
        only = "pause"  # an override may be a colleague's, and its end takes workers away

    def resume_one(reader: "FleetReader", service: Service, caller: str) -> _Done:
        settings, now = service.settings, reader.api.now()
        if everything and not (settings.paused_until or settings.overrides or settings.errors):
            return _Done([])
        before = annotate(
            reader, service, lambda fresh: _annotations_to_resume(reader, fresh, only, now)
        )
        over, going_on = _ending_and_staying(before, now, only)
        sentences = [f"{service.key}: ended the {each}." for each in over]
        sentences += (f"{service.key}: the {each} goes on." for each in going_on)
        if not (sentences or everything):
            sentences.append(f"{service.key} is not paused or overridden.")
        message = f"{caller or 'Someone'} ended the {', and the '.join(over)}."
        message += f' Reason: "{reason}".' if reason else ""
        return _Done(sentences, (RESUMED, message) if over else None)

    return _for_each(resume_one, names, access, everything=everything)


def _annotations_to_resume(
    reader: "FleetReader", service: Service, only: str | None, now: datetime
) -> "Annotations":
    from reconciler.kube.rejections import RefusedError

    annotations: dict[str, str | None] = {}
    if only != "override":
        annotations |= {PAUSED_UNTIL: None, PAUSE_NOTE: None}
    stored, end = service.settings.overrides, only != "pause"
    if end or len(service.settings.overrides_at(now)) < len(stored):
        kept = [ended(each, now) if end else each for each in stored]
        kept = [each for each in kept if is_in_force(each.term.until, now) or not each.recorded]
        if not all(each.recorded for each in kept):
            after = replace(service, settings=replace(service.settings, overrides=tuple(kept)))
            with suppress(RefusedError):  # then it cannot be known whether they owe anything
                kept = still_needed(reader.snapshot_of(after), now)
        annotations[OVERRIDE] = write_overrides(kept)
    return annotations


def _ending_and_staying(
    service: Service, now: datetime, only: str | None
) -> tuple[list[str], list[str]]:
    """Describes the pauses and overrides that `resume` ends, and those that it leaves in force."""
    term = service.settings.pause_at(now)
    pauses = [f"pause {term_text(term)}"] if term else []
    overrides = [
        f"override of {override_text(each)}" for each in service.settings.overrides_at(now)
    ]
    if only is None:
        return [*pauses, *overrides], []
    return (pauses, overrides) if only == "pause" else (overrides, pauses)


def _for_each(
    action: _Action, names: tuple[str, ...], access: Access, *, everything: bool
) -> ExitStatus:
    """Acts on each service, and says what came of each. One that fails does not stop the others."""
    from reconciler.act.annotate import IN_DOUBT, who_am_i
    from reconciler.observe.unlabelled import not_found
    from reconciler.report.publish.events import EventRecorder

    times, answers = times_for_annotating(access)
    access = _checked_access(access, names, everything=everything)
    reader, scope = connect(access, times.work, names, counts_on_runs=True)
    listed = times.work.call(lambda: [reader.services(*place) for place in scope.places.items()])
    services = {service.key: service for found in listed for service in found}
    absent = not_found(reader, scope, services)
    for message in absent:
        log_failure(message)
    caller = who_am_i(reader.api)
    events = EventRecorder(replace(reader.api, deadline=times.closing), _EVENTS_AT_ONCE)
    begun: set[Key] = set()
    changed: set[Key] = set()

    def act_on(key: Key) -> list[str]:
        times.work.check()
        begun.add(key)
        done = action(reader.until(answers), services[key], caller)
        if done.event:
            changed.add(key)
            events.record(services[key], *done.event)
        return done.sentences

    begin_writing()
    results = side_by_side(act_on, services, lambda key: key.namespace, answers)
    status, said = ExitStatus.INVALID if absent else ExitStatus.OK, []
    for key, result in sorted(results.items()):
        if not isinstance(result, RaydriftError):
            said += result
            continue
        status = max(status, result.exit_status)
        if key not in begun:
            log_failure(f"Not reached, so it is unchanged. {result}", key)
        elif isinstance(result, OutOfTimeError):
            log_failure(f"{result} {IN_DOUBT}", key)
        else:
            log_failure(str(result), key)
    said += _no_run_warnings(reader, [services[key] for key in sorted(changed.copy())])
    if said or status is ExitStatus.OK:
        say(*(said or ["No managed service had anything to change."]))
    events.finish()
    return status


def _no_run_warnings(reader: "FleetReader", services: list[Service]) -> list[str]:
    problems = reader.finder.problems if reader.finder else None
    return [
        f"warning: {which}: Only a run restores the desired counts, and no run will. {why}"
        for why, which in by_why_no_run_mends(services, problems).items()
    ]


def _checked_access(access: Access, names: tuple[str, ...], *, everything: bool) -> Access:
    """Checks the names and the scope, so that each name means a service in one namespace only."""
    check_names_or_all(names, everything=everything)
    source = click.get_current_context().get_parameter_source("all_namespaces")
    typed = source is ParameterSource.COMMANDLINE  # a variable must not widen a write unseen
    if any("/" not in name for name in names) and (typed or len(access.namespace) > 1):
        raise click.UsageError(
            "Names belong to one namespace; give -n once, or NAMESPACE/NAME, or use --all."
        )
    return replace(access, all_namespaces=typed)
