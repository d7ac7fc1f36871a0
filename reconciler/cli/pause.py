"""`raydrift pause` and `raydrift resume`."""

import re
from datetime import UTC, datetime, timedelta

import click

from reconciler.cli.connection import connect, deadline_for
from reconciler.cli.options import Access, ObjectName, access_options
from reconciler.errors import InvalidError
from reconciler.kube.resources import SERVICES
from reconciler.model.snapshot import Key
from reconciler.spec.annotations import PAUSED_UNTIL, format_time
from reconciler.text import quote

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = r"([0-9]{1,6}(?:\.[0-9]+)?)([smhd])"


def _end_of(_context: click.Context, _option: click.Parameter, duration: str) -> datetime:
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_TERM, duration))
    if not re.fullmatch(f"(?:{_TERM})+", duration) or seconds < 1:
        raise click.BadParameter(f"{quote(duration)} is not a duration such as 30m, 1h30m or 2d.")
    if seconds > 3650 * _UNITS["d"]:
        raise click.BadParameter("a pause lasts ten years at most; use observe mode instead.")
    # The annotation has whole seconds. Round up, so that it never ends early.
    return datetime.now(UTC) + timedelta(seconds=seconds, microseconds=999_999)


@click.command(short_help="Stop patching a service for a while.")
@click.argument("name", type=ObjectName())
@click.option(
    "--for", "until", metavar="DURATION", required=True, callback=_end_of, help="Such as 30m or 2h."
)
@access_options(fleet=False)
def pause(name: str, until: datetime, access: Access) -> None:
    """Leave a RayService's counts alone for a while. Its drift is still reported.

    \b
    Example:
      raydrift pause llm -n serving --for 2h
    """
    key = _annotate(name, format_time(until), access)
    click.echo(f"{key} is paused until {format_time(until)}.")


@click.command(short_help="End a pause now.")
@click.argument("name", type=ObjectName())
@access_options(fleet=False)
def resume(name: str, access: Access) -> None:
    """End a RayService's pause. The next run restores the desired counts.

    \b
    Example:
      raydrift resume llm -n serving
    """
    click.echo(f"{_annotate(name, None, access)} is not paused.")


def _annotate(name: str, until: str | None, access: Access) -> Key:
    from reconciler.read.survey import not_managed

    deadline = deadline_for(access)
    reader, scope = connect(access, deadline)
    key = Key(str(scope.namespaces[0]), name)
    service = deadline.call(lambda: reader.service(key))
    if service is None:
        raise InvalidError(not_managed(name, scope.namespaces, access.selector))
    patch = {"metadata": {"annotations": {PAUSED_UNTIL: until}}}
    deadline.call(lambda: reader.api.merge(SERVICES, key, patch))
    return key
