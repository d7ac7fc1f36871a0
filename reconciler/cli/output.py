"""Prints for people and for programs: wrapped on a terminal, and unchanged in a pipe."""

import os
from collections.abc import Iterable
from datetime import datetime

import click

from reconciler.base.terminal import terminal_width
from reconciler.base.text import printable
from reconciler.model.outcome import Report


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
