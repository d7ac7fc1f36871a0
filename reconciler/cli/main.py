"""The `raydrift` command, and the last resort for errors."""

import sys

import click
import structlog

from reconciler import __version__
from reconciler.base.errors import ExitStatus, RaydriftError, UsageError, explain
from reconciler.base.streams import Outlet
from reconciler.cli.adopt import adopt
from reconciler.cli.connection import Invocation
from reconciler.cli.diff import diff
from reconciler.cli.output import say
from reconciler.cli.pause import pause, resume
from reconciler.cli.replace import replace
from reconciler.cli.run import run
from reconciler.cli.scale import scale
from reconciler.cli.status import status
from reconciler.cli.validate import validate
from reconciler.cli.wait import wait
from reconciler.report.publish.logs import configure_logging, log_failure


@click.group(
    commands=[status, run, diff, validate, adopt, wait, scale, replace, pause, resume],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="raydrift %(version)s")
def raydrift() -> None:
    """Keep the worker counts of KubeRay RayServices at their desired values.

    \b
    Example:
      raydrift status -A

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_RAYDRIFT_COMPLETE=bash_source raydrift)"

    \b
    Exit status:
      0 done   1 diff found drift   2 wrong usage   3 missing or invalid spec   4 failure
      5 not ready in time, held back, or --fail-on was met
    """


def execute(arguments: list[str], started: float, stdout: Outlet) -> int:
    """Runs a command, and returns its exit status. That is a failure if its result was lost."""
    configure_logging()
    invocation = Invocation(started)
    exit_status = _invoke(arguments, invocation)
    sys.stdout.flush()
    if stdout.failure is None:
        return exit_status
    cause = f"Cannot write to stdout ({stdout.failure.strerror})"
    if invocation.writes:
        structlog.get_logger().warning("output lost", message=f"{cause}; the work went on.")
        return exit_status
    log_failure(f"{cause}, so the output is incomplete; check the pipe or file that takes it.")
    return ExitStatus.FAILED


def _invoke(arguments: list[str], invocation: Invocation) -> int:
    try:
        result = raydrift.main(
            _command_first(arguments), "raydrift", standalone_mode=False, obj=invocation
        )
    except click.ClickException as error:
        error.show()
        return ExitStatus.USAGE
    except UsageError as error:
        say(f"Error: {error}", err=True)
        return ExitStatus.USAGE
    except (click.Abort, SystemExit) as stop:
        # Ctrl-C; or click's own exit, with 0 after shell completion.
        return ExitStatus.OK if stop.args == (0,) else ExitStatus.FAILED
    except Exception as error:  # noqa: BLE001 - no failure shows a bare traceback
        structlog.get_logger().error("failed", message=explain(error))
        return error.exit_status if isinstance(error, RaydriftError) else ExitStatus.FAILED
    return int(result or ExitStatus.OK)


def _command_first(arguments: list[str]) -> list[str]:
    """As in kubectl, options may come before the command: `raydrift -n prod diff`."""
    with_value = {
        spelling
        for command in raydrift.commands.values()
        for option in command.params
        if isinstance(option, click.Option) and not option.is_flag
        for spelling in option.opts
    }
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        if arguments[position] == "--version":
            return arguments
        position += 2 if arguments[position] in with_value else 1
    return [*arguments[position : position + 1], *arguments[:position], *arguments[position + 1 :]]
