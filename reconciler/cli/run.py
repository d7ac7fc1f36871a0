"""`raydrift run`."""

import re
from pathlib import Path

import click

from reconciler.cli.connection import connect, on_stop_signal, started
from reconciler.cli.options import Access, ObjectName, access_options, option, policy_options
from reconciler.deadline import Timetable
from reconciler.errors import ExitStatus
from reconciler.model.plan import Policy

_FILE = {"type": click.Path(path_type=Path, readable=False), "metavar": "FILE"}


def _installation(_context: click.Context, _option: click.Parameter, name: str) -> str:
    if not re.fullmatch(r'[^"\\]+', name) or not name.isprintable():
        raise click.BadParameter("give a name without quotes, backslashes or control characters.")
    return name


@click.command(short_help="Patch the drift, once.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=ObjectName())
@access_options(fleet=True)
@option("--dry-run", is_flag=True, help="Have the API server check each patch; write nothing.")
@policy_options
@option("--pushgateway", metavar="URL", help="Push metrics here, unless a NAME is given.")
@option(
    "--installation",
    metavar="NAME",
    default="default",
    callback=_installation,
    show_default=True,
    help="Tells this installation's metrics from others'.",
)
@option("--pushgateway-username", "username", help="For basic authentication.")
@option("--pushgateway-password-file", "password_file", **_FILE, help="Its password.")
@option("--pushgateway-token-file", "token_file", **_FILE, help="A bearer token.")
@option("--pushgateway-ca-file", "ca_file", **_FILE, help="The CA of its certificate.")
def run(  # noqa: PLR0913 - one argument for each group of options
    *,
    names: tuple[str, ...],
    access: Access,
    policy: Policy,
    dry_run: bool,
    allow_invalid: bool,
    pushgateway: str | None,
    installation: str,
    username: str | None,
    **files: Path | None,
) -> ExitStatus:
    """Patch the worker counts of managed RayServices' clusters to the desired ones, once.

    Every option can also be set as RAYDRIFT_<OPTION>, such as RAYDRIFT_MAX_SCALE_DOWN=1.

    \b
    Example:
      raydrift run -n serving --pushgateway http://localhost:9091
    """
    pushes = bool(pushgateway) and not names and not dry_run
    times = Timetable.of(started(), access.timeout, pushes=pushes)
    on_stop_signal(times.stop)
    from reconciler.publish.pushgateway import Pushgateway
    from reconciler.runner import Run

    gateway = Pushgateway(pushgateway, installation, username, **files) if pushgateway else None
    return Run(
        lambda: connect(access, times.work, names),
        policy,
        times,
        gateway if pushes else None,
        dry_run=dry_run,
        allow_invalid=allow_invalid,
    ).execute()
