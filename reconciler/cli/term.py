"""`--for` and `--reason`, which `pause` and `scale` share."""

import re
from datetime import datetime, timedelta

import click

from reconciler.base.text import printable, quote
from reconciler.cli.options import Command
from reconciler.spec.temporary import LONGEST_REASON

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = r"([0-9]{1,6}(?:\.[0-9]+)?)([smhd])"


def _duration(_context: click.Context, _option: click.Parameter, duration: str) -> timedelta:
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_TERM, duration))
    if not re.fullmatch(f"(?:{_TERM})+", duration) or seconds < 1:
        raise click.BadParameter(f"{quote(duration)} is not a duration such as 30m, 1h30m or 2d.")
    if seconds > 3650 * _UNITS["d"]:
        raise click.BadParameter("it lasts ten years at most; change the spec or the mode instead.")
    return timedelta(seconds=seconds)


def _reason(_context: click.Context, _option: click.Parameter, text: str) -> str:
    reason = printable(" ".join(text.split()))
    if len(reason) > LONGEST_REASON:
        raise click.BadParameter(f"it has more than {LONGEST_REASON} characters.")
    return reason


def end_of(duration: timedelta, now: datetime) -> datetime:
    """Annotations have whole seconds. This rounds up, so that a term never ends early."""
    return (now + duration + timedelta(microseconds=999_999)).replace(microsecond=0)


def for_option(command: Command) -> Command:
    return click.option(
        "--for",
        "duration",
        metavar="DURATION",
        required=True,
        callback=_duration,
        help="Such as 30m or 2h.",
    )(command)


def reason_option(command: Command) -> Command:
    return click.option(
        "--reason", metavar="TEXT", default="", callback=_reason, help="Why, for others to see."
    )(command)
