"""Breaks a sentence into lines, with a hanging indent."""

import re
from collections.abc import Iterator

import wcwidth

from reconciler.base.text import printable

_HANGING_INDENT = 4
_FIXED_WIDTH = 100
# The spaces inside a `command` or a "name" do not end a word.
_WORD = re.compile(r'(?:`[^`]*`|"(?:\\.|[^"\\])*"|\S)+')


def wrap(text: str, indent: int, width: int | None = None) -> list[str]:
    """Lines for a terminal of this width. Without one, as in Markdown, they have 100 columns.

    On a terminal, a command or a name is never broken, so that it can be copied. One that is
    wider than the terminal gets a line of its own.
    """
    first, later = " " * indent, " " * (indent + _HANGING_INDENT)
    if width is None:
        return wcwidth.wrap(
            printable(text),
            _FIXED_WIDTH,
            initial_indent=first,
            subsequent_indent=later,
            break_on_hyphens=False,
        )
    lines: list[str] = []
    for word in _words(printable(text), width - len(later)):
        if lines and wcwidth.width(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            room = max(0, width - wcwidth.width(word))  # the indent gives way to a long word
            lines.append((later if lines else first)[:room] + word)
    return lines


def _words(text: str, room: int) -> Iterator[str]:
    for word in _WORD.findall(text):
        # A quotation that fills more than a line is prose, such as the reason for a pause.
        is_prose = "`" not in word and wcwidth.width(word) > room
        yield from word.split() if is_prose else [word]
