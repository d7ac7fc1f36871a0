"""`raydrift run`."""

import re
from dataclasses import replace
from pathlib import Path

import click

from reconciler.base.deadline import RunClock
from reconciler.base.errors import ExitStatus
from reconciler.cli.access import Access
from reconciler.cli.connection import connect, on_stop_signal, started
from reconciler.cli.options import (
    ServiceName,
    access_options,
    option,
    policy_options,
    seconds,
)
from reconciler.model.policy import Policy
from reconciler.model.strictness import Strictness

_FILE = {"type": click.Path(path_type=Path, readable=False), "metavar": "FILE"}


def _installation(_context: click.Context, _option: click.Parameter, name: str) -> str:
    if not re.fullmatch(r'[^"\\]+', name) or not name.isprintable():
        raise click.BadParameter("give a name without quotes, backslashes or control characters.")
    return name


@click.command(short_help="Patch the drift, once.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=ServiceName())
@access_options(fleet=True)
@option("--dry-run", is_flag=True, help="Have the API server check each patch; write nothing.")
@option(
    "--wait",
    metavar="SECONDS",
    callback=seconds,
    help="Repeat the run until the services are ready, for this long at most.",
)
@option("--hook", is_flag=True, help="As the chart's hook: judge only what the release changed.")
@policy_options
@option("--pushgateway", metavar="URL", help="Push metrics here, unless a NAME is given.")
@option(
    "--installation",
    metavar="NAME",
    default="default",
    callback=_installation,
    show_default=True,
    help="The `installation` label of the metrics.",
)
@option("--pushgateway-username", "username", help="A user for basic authentication.")
@option("--pushgateway-password-file", "password_file", **_FILE, help="That user's password.")
@option("--pushgateway-token-file", "token_file", **_FILE, help="A token for the Pushgateway.")
@option("--pushgateway-ca-file", "ca_file", **_FILE, help="The Pushgateway's CA.")
@option("--allow-push-failure", is_flag=True, help="A failed push does not fail the run.")
def run(  # noqa: PLR0913 - one argument for each group of options
    *,
    names: tuple[str, ...],
    access: Access,
    policy: Policy,
    dry_run: bool,
    wait: float | None,
    hook: bool,
    strictness: Strictness,
    allow_push_failure: bool,
    pushgateway: str | None,
    installation: str,
    username: str | None,
    **files: Path | None,
) -> ExitStatus:
    """Patch the worker counts of managed RayServices' clusters to the desired ones, once.

    A mode or limit that is not given is that of the installation that manages the service.

    With --wait, the run repeats. --max-scale-down and --max-shrinks then count per minute instead
    of per run, and --timeout limits each repetition.

    Every option can also be set by a variable, such as RAYDRIFT_MAX_SCALE_DOWN=1.

    \b
    Example:
      raydrift run -n serving --pushgateway http://localhost:9091
      raydrift run llm -n serving --wait 900 --fail-on quota-exceeded
    """
    if wait and dry_run:
        raise click.UsageError("--dry-run changes nothing, so there is nothing to --wait for.")
    pushes = bool(pushgateway) and not names and not dry_run
    clock = RunClock(started(), access.timeout, wait, pushes=pushes)
    on_stop_signal(clock.stop)
    from reconciler.controller.run import Run
    from reconciler.report.publish.pushgateway import Pushgateway

    gateway = Pushgateway(pushgateway, installation, username, **files) if pushgateway else None
    return Run(
        lambda deadline: connect(access, deadline, names, policy),
        replace(policy, is_hook=hook),
        clock,
        strictness,
        gateway if pushes else None,
        dry_run=dry_run,
        allow_push_failure=allow_push_failure,
    ).execute()
