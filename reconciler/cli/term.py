"""`--for` and `--reason`, which `pause` and `scale` share."""

from datetime import datetime, timedelta

import click

from reconciler.base.text import printable
from reconciler.cli.options import Command, duration
from reconciler.spec.temporary import LONGEST_REASON


def _reason(_context: click.Context, _option: click.Parameter, text: str) -> str:
    reason = printable(" ".join(text.split()))
    if len(reason) > LONGEST_REASON:
        raise click.BadParameter(f"it has more than {LONGEST_REASON} characters.")
    return reason


def end_of(length: timedelta, now: datetime) -> datetime:
    """Returns when a term ends, rounded up to the whole seconds that annotations have."""
    return (now + length + timedelta(microseconds=999_999)).replace(microsecond=0)


def for_option(command: Command) -> Command:
    return click.option(
        "--for",
        "duration",
        metavar="DURATION",
        required=True,
        callback=duration,
        help="Such as 30m or 2h.",
    )(command)


def reason_option(command: Command) -> Command:
    return click.option(
        "--reason", metavar="TEXT", default="", callback=_reason, help="Why, for others to see."
    )(command)
