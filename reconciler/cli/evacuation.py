"""The options of `run --evacuate`, and the command of the chart's watchdog."""

import functools
from dataclasses import replace
from datetime import timedelta

import click
from click.core import ParameterSource

from reconciler.base.errors import ExitStatus
from reconciler.cli.access import Access
from reconciler.cli.connection import connect, deadline_for
from reconciler.cli.options import Command, access_options, duration, max_surge_option, option
from reconciler.model.evacuation import DEFAULT_TIMEOUT, Evacuation
from reconciler.model.policy import EVACUATION, Policy
from reconciler.report.publish.logs import log_failure

_timeout_option = option(
    "--evacuation-timeout",
    metavar="DURATION",
    default=DEFAULT_TIMEOUT,
    callback=duration,
    show_default=True,
    help="After this long a worker's eviction no longer waits.",
)


def evacuation_options(command: Command) -> Command:
    """Adds them to the `policy`, so it goes below `policy_options`."""

    @option(
        "--evacuate", is_flag=True, help="Replace workers on leaving nodes before they are evicted."
    )
    @max_surge_option
    @_timeout_option
    @functools.wraps(command)
    def with_evacuation(
        *,
        policy: Policy,
        evacuate: bool,
        max_surge: int,
        evacuation_timeout: timedelta,
        **given: object,
    ) -> object:
        source = click.get_current_context().get_parameter_source
        if evacuate:
            evacuation = Evacuation(evacuation_timeout, max_surge)
            policy = replace(policy, evacuation=evacuation, given=policy.given | {EVACUATION})
        elif ParameterSource.COMMANDLINE in {source("max_surge"), source("evacuation_timeout")}:
            raise click.UsageError("--max-surge and --evacuation-timeout need --evacuate.")
        return command(policy=policy, **given)

    return with_evacuation


@click.command(hidden=True)
@access_options(fleet=True, selector=False)
@option("--installation", required=True)
@_timeout_option
def watchdog(*, access: Access, installation: str, evacuation_timeout: timedelta) -> ExitStatus:
    """Delete an installation's PodDisruptionBudgets that hold an eviction back past its time.

    \b
    Example:
      raydrift watchdog -n serving --installation serving.raydrift
    """
    from reconciler.act.disruption import BudgetWriter
    from reconciler.controller.watchdog import delete_overdue_budgets

    reader, scope = connect(access, deadline_for(access))
    writer = BudgetWriter(replace(reader.api, cached=True), installation)
    for message in (failures := delete_overdue_budgets(writer, scope, evacuation_timeout)):
        log_failure(message)
    return ExitStatus.FAILED if failures else ExitStatus.OK
