"""Prints for people and for programs: wrapped on a terminal, and unchanged in a pipe."""

import os
import sys
from collections.abc import Iterable
from datetime import datetime

import click

from reconciler.base.text import printable
from reconciler.model.outcome import Report

_USUAL_WIDTH = 80  # for a terminal that does not know its size


def say(*sentences: str, indent: int = 0, err: bool = False) -> None:
    """Prints each sentence on a line of its own, and wraps it only on a terminal."""
    width = terminal_width(err=err)
    if width is None:
        lines = [" " * indent + printable(sentence) for sentence in sentences]
    else:
        from reconciler.report.render.wrap import wrap

        lines = [line for sentence in sentences for line in wrap(sentence, indent, width)]
    if lines:
        click.echo("\n".join(lines), err=err)


def print_table(report: Report, now: datetime, warnings: Iterable[str] = ()) -> None:
    from reconciler.report.render.table import diff_table

    table = "\n".join(diff_table(report, now, warnings, terminal_width(err=False)))
    click.echo(table, color=False if os.environ.get("NO_COLOR") else None)


def terminal_width(*, err: bool) -> int | None:
    """None if the stream is no terminal. `shutil.get_terminal_size` would only ask stdout."""
    stream = sys.stderr if err else sys.stdout
    if not (stream and stream.isatty()):
        return None
    given = os.environ.get("COLUMNS", "")
    columns = int(given) if given.isdecimal() else 0
    return columns or os.get_terminal_size(stream.fileno()).columns or _USUAL_WIDTH
