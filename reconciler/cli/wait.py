"""`raydrift wait`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import click

from reconciler.base.errors import ExitStatus, InvalidError, OutOfTimeError
from reconciler.cli.access import Access
from reconciler.cli.connection import connect, deadline_for, on_stop_signal
from reconciler.cli.manifests import filename_option, read_input, require_effect
from reconciler.cli.options import DEFAULT_TIMEOUT, ServiceName, access_options
from reconciler.cli.output import say
from reconciler.model.outcome import Report
from reconciler.model.plan import FindingKind, ServicePlan
from reconciler.model.strictness import Strictness
from reconciler.report.publish.logs import log_failure, log_failures

if TYPE_CHECKING:
    from reconciler.controller.waiting import Look, Missing
    from reconciler.observe.fleet import FleetReader
    from reconciler.spec.inventory import Inventory


@click.command(short_help="Wait until services have their workers, and Serve is healthy.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=ServiceName())
@filename_option(
    "Wait until these manifests are live, then for their services: a file, a folder or -.",
)
@access_options(fleet=True, timeout=600)
def wait(names: tuple[str, ...], paths: tuple[str, ...], access: Access) -> ExitStatus:
    """Wait until KubeRay has taken the spec, the desired workers run and Serve is healthy.

    It only reads. At --timeout it says what is missing, and the exit status is 5. After a push to
    Git, use -f. Without it, `wait` may find the old version ready before your commit is applied.

    \b
    Example:
      raydrift wait llm -n serving --timeout 900
      helm template llm ./llm -n serving | raydrift wait -f - -n serving
    """
    if bool(names) == bool(paths):
        raise click.UsageError("Give either the names of services, or -f.")
    from reconciler.controller.wait import ONLY_LOOKING, Looks, look_at_services
    from reconciler.controller.waiting import passes_until_ready

    deadline, signals = deadline_for(access), list[str]()

    def stop(reason: str) -> None:
        signals.append(reason)
        deadline.cut(0, reason)

    on_stop_signal(stop)
    inventory, access = read_input(paths, access, deadline)
    reader, scope = connect(access, deadline, names, ONLY_LOOKING)
    reader = replace(reader, with_deleted=True)
    look: Callable[[FleetReader], Look] = partial(look_at_services, scope=scope)
    if inventory:
        look = deadline.call(lambda: _manifest_check(reader, inventory, str(scope.namespaces[0])))
    looks = Looks(reader, DEFAULT_TIMEOUT, look)
    report, missing = passes_until_ready(looks, deadline, ends=_cannot_become_ready)
    if report is None or signals:
        raise OutOfTimeError(deadline.reason)
    log_failures(report)
    _print(report, missing)
    return Strictness().exit_status(report, unready=bool(missing))


def _manifest_check(
    reader: "FleetReader", inventory: "Inventory", namespace: str
) -> "Callable[[FleetReader], Look]":
    from reconciler.controller.wait import look_at_manifests
    from reconciler.observe.arrival import Arrival, services_reached
    from reconciler.observe.kuberay.schema import read_schema
    from reconciler.observe.manifests import Manifests
    from reconciler.observe.preview import PreviewReader

    manifests = Manifests.of(inventory, namespace)
    finder = reader.finder and replace(reader.finder, proposed=manifests.policies)
    preview = reader.as_preview(PreviewReader, finder=finder, manifests=manifests)
    at_once = None in manifests.places(reader.api)
    services = services_reached(preview, manifests, at_once=at_once)
    require_effect(manifests, services)
    if not services:
        files = ", ".join(inventory.files)
        raise InvalidError(f"{files}: no managed RayService or desired spec is there to wait for")
    arrival = Arrival(manifests, read_schema(reader.api) if manifests.services else None, at_once)
    return partial(look_at_manifests, arrival=arrival, services=services)


def _cannot_become_ready(report: Report) -> bool:
    deleting = any(each.snapshot.service.deleting for each in report.services)
    return deleting or report.exit_status(allow_invalid=False) is ExitStatus.INVALID


def _print(report: Report, missing: "Missing") -> None:
    plans = {service.key: service.plan for service in report.services}
    for key in sorted({*plans, *missing}):
        plan = plans.get(key)
        problems = plan.spec_problems if plan else []
        for message in problems:
            log_failure(message, key, event="invalid")
        lines = [*problems, *missing.get(key, ())]
        say(f"{key} is {'not ready:' if lines else 'ready.'}")
        say(*lines, *(_counts_not_in_force(plan) if plan else ()), indent=2)


def _counts_not_in_force(plan: ServicePlan) -> Iterator[str]:
    """Says where "ready" is about other counts than those that were applied."""
    from reconciler.report.render.terms import override_text

    groups = {group.name for each in plan.clusters for group in each.cluster.layout.groups}
    for override in (each.override for each in plan.expiries):
        if override and override.group in groups:
            yield (
                f"An override keeps {override_text(override)}, whatever the spec says. "
                f"`raydrift resume {plan.service.key}` ends it."
            )
    yield from (
        each.message for each in plan.findings if each.kind is FindingKind.SERVICE_DISAGREES
    )
