"""`raydrift diff`."""

import json
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

import click

from reconciler.base.errors import ExitStatus
from reconciler.cli.access import Access
from reconciler.cli.connection import RUN_AGAIN, connect, deadline_for, on_stop_signal
from reconciler.cli.manifests import filename_option, read_input
from reconciler.cli.options import ServiceName, access_options, policy_options
from reconciler.cli.output import print_table
from reconciler.model.outcome import Report
from reconciler.model.policy import Policy
from reconciler.model.step import Effect
from reconciler.model.strictness import Strictness
from reconciler.report.publish.logs import log_failures, log_file_warning, log_offences

if TYPE_CHECKING:
    from reconciler.observe.fleet import FleetReader
    from reconciler.observe.preview import PreviewReader
    from reconciler.observe.scope import Scope
    from reconciler.spec.inventory import Inventory


@click.command(short_help="Show what differs, and what a run would do.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=ServiceName())
@filename_option(
    "Plan as if these manifests were applied: a file, a folder or -. Repeatable.",
)
@click.option("--all", "everything", is_flag=True, help="Also services that have not opted in.")
@access_options(fleet=True)
@policy_options
@click.option(
    "--output",
    "-o",
    type=click.Choice(["json", "markdown"]),
    help="JSON for programs, or Markdown for a pull request.",
)
def diff(  # noqa: PLR0913 - one argument for each group of options
    *,
    names: tuple[str, ...],
    paths: tuple[str, ...],
    everything: bool,
    access: Access,
    policy: Policy,
    strictness: Strictness,
    output: str | None,
) -> ExitStatus:
    """Show desired against live counts, with holds and findings. It only reads.

    It takes the mode and the limits of the installation that manages a service, and so shows what
    the next run would do. The exit status is 1 if anything differs, and 3 if a manifest that is
    meant for raydrift reaches no managed service.

    \b
    Example:
      raydrift diff llm -n serving
      helm template llm ./llm -n serving | raydrift diff -f - -n serving
    """
    from reconciler.controller.fleet_pass import one_pass
    from reconciler.controller.quotas import with_quota_warnings

    deadline, policy = deadline_for(access), replace(policy, foretells=True)
    on_stop_signal(lambda reason: deadline.cut(0, reason), RUN_AGAIN)
    inventory, access = read_input(paths, access, deadline)
    reader, scope = connect(access, deadline, names, policy)
    reader, preview = replace(reader, with_deleted=True), None
    if inventory or everything:
        preview, scope = _preview(reader, scope, inventory, everything=everything)
        reader = preview
    report = with_quota_warnings(reader.api, one_pass(reader, scope, policy, Effect.PLAN))
    warnings: list[str] = []
    errors: list[str] = []
    if preview and not report.unread:
        errors, warnings = _manifests_without_effect(preview, report, access, scope)
        report = replace(report, not_found=(*report.not_found, *errors), unlabelled=())
    _print(report, output, warnings, reader.api.now())
    for warning in warnings:
        log_file_warning(warning)
    log_failures(report)
    log_offences(strictness.offences(report))
    strictness = replace(strictness, allow_invalid=strictness.allow_invalid and not errors)
    drift = ExitStatus.DRIFT if report.drifted else ExitStatus.OK
    return max(drift, strictness.exit_status(report))


def _preview(
    live: "FleetReader", scope: "Scope", inventory: "Inventory | None", *, everything: bool
) -> tuple["PreviewReader", "Scope"]:
    from reconciler.observe.manifests import Manifests
    from reconciler.observe.preview import PreviewReader

    manifests, finder = None, live.finder
    if inventory:
        manifests = Manifests.of(inventory, str(scope.namespaces[0]))
        places = live.api.deadline.call(partial(manifests.places, live.api))
        scope = replace(scope, namespaces=places)
        finder = finder and replace(finder, proposed=manifests.policies)
    preview = live.as_preview(
        PreviewReader, finder=finder, manifests=manifests, everything=everything
    )
    return preview, scope


def _manifests_without_effect(
    preview: "PreviewReader", report: Report, access: Access, scope: "Scope"
) -> tuple[list[str], list[str]]:
    """The errors and the warnings about manifests that change no managed service."""
    if (manifests := preview.manifests) is None:
        return [], []
    services = [each.plan.service for each in report.services]
    errors = [error for home in access.namespace[:1] for error in preview.misplaced(services, home)]
    if scope.names and any(manifests.without_effect(services)):  # they may be for other services
        services = [each for where in scope.namespaces for each in preview.reached(where)]
    errors += manifests.without_effect(services)
    return errors, [] if scope.names else list(manifests.passed_over(services))


def _print(report: Report, output: str | None, warnings: list[str], now: datetime) -> None:
    from reconciler.report.render.diff_json import diff_json
    from reconciler.report.render.markdown import diff_markdown

    if output == "json":
        click.echo(json.dumps(diff_json(report, now), indent=2))
    elif output == "markdown":
        click.echo(diff_markdown(report, warnings))
    else:
        print_table(report, now, warnings)
