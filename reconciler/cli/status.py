"""`raydrift status`."""

import json
from dataclasses import replace

import click

from reconciler.base.errors import ExitStatus
from reconciler.base.terminal import terminal_width
from reconciler.cli.access import Access
from reconciler.cli.connection import connect, deadline_for, on_stop_signal
from reconciler.cli.options import ServiceName, access_options
from reconciler.cli.output import say
from reconciler.model.policy import Policy
from reconciler.model.step import Effect
from reconciler.report.publish.logs import log_failures


@click.command(short_help="Show one row for each service.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=ServiceName())
@click.option("--all", "everything", is_flag=True, help="Also services that have not opted in.")
@access_options(fleet=True)
@click.option("--output", "-o", type=click.Choice(["json"]), help="JSON for programs.")
def status(
    *, names: tuple[str, ...], everything: bool, access: Access, output: str | None
) -> ExitStatus:
    """Show each service's state, health and workers, the worst first. It only reads.

    The exit status is 0 whatever the states. `raydrift diff NAME` tells more about a service.

    \b
    Example:
      raydrift status -A
    """
    from reconciler.controller.fleet_pass import one_pass
    from reconciler.observe.preview import PreviewReader
    from reconciler.report.render.remarks import totals
    from reconciler.report.render.status import remarks, status_json
    from reconciler.report.render.status_table import status_table

    deadline, policy = deadline_for(access), Policy(foretells=True)
    on_stop_signal(lambda reason: deadline.cut(0, reason))
    reader, scope = connect(access, deadline, names, policy)
    reader = replace(reader, with_deleted=True)
    if everything:
        reader = reader.as_preview(PreviewReader, everything=True)
    report = one_pass(reader, scope, policy, Effect.PLAN)
    now = reader.api.now()
    if output:
        click.echo(json.dumps(status_json(report, now), indent=2))
    elif report.services:
        several, width = len(scope.places) > 1 or None in scope.places, terminal_width(err=False)
        click.echo("\n".join(status_table(report, now, namespaces=several, width=width)))
        say(*remarks(report, now), err=True)
    else:
        say(totals(report), err=True)
    log_failures(report if output else replace(report, services=()))  # the remarks have theirs
    if report.unread:
        return ExitStatus.FAILED
    return ExitStatus.INVALID if report.not_found else ExitStatus.OK
