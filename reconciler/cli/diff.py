"""`raydrift diff`."""

import json
import os
from datetime import UTC, datetime

import click

from reconciler.cli.connection import connect, deadline_for, on_stop_signal
from reconciler.cli.options import Access, ObjectName, access_options, output_option, policy_options
from reconciler.errors import ExitStatus
from reconciler.model.plan import Policy
from reconciler.publish.logs import log_failures


@click.command(short_help="Show what differs, and what a run would do.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=ObjectName())
@access_options(fleet=True)
@policy_options
@output_option
def diff(
    *,
    names: tuple[str, ...],
    access: Access,
    policy: Policy,
    allow_invalid: bool,
    output: str | None,
) -> ExitStatus:
    """Show desired against live counts, with holds and findings. It only reads.

    Give it the limits that `run` has, and it shows what the next run would do. The exit status
    is 1 if anything differs.

    \b
    Example:
      raydrift diff llm -n serving
    """
    from reconciler.render.diff_json import diff_json
    from reconciler.render.table import diff_table
    from reconciler.sweep import Effect, sweep

    deadline = deadline_for(access)
    on_stop_signal(lambda reason: deadline.cut(0, reason))
    report = sweep(*connect(access, deadline, names), policy, Effect.PLAN)
    if output == "json":
        click.echo(json.dumps(diff_json(report), indent=2))
    else:
        table = "\n".join(diff_table(report, datetime.now(UTC)))
        click.echo(table, color=False if os.environ.get("NO_COLOR") else None)
    log_failures(report)
    drift = ExitStatus.DRIFT if report.drifted else ExitStatus.OK
    return max(drift, report.exit_status(allow_invalid=allow_invalid))
