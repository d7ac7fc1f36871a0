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
    """Wraps text to a terminal's width or, for a pipe or Markdown, to 100 columns.

    A command is never broken, so that it can be copied: one that is too wide gets a line of its
    own. So does a name on a terminal, but elsewhere a name that is wider than a line is cut.
    """
    first, later = " " * indent, " " * (indent + _HANGING_INDENT)
    cuts_names, width = width is None, width or _FIXED_WIDTH
    lines: list[str] = []
    for word in _words(printable(text), width - len(later), cuts_names=cuts_names):
        if lines and wcwidth.width(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            room = max(0, width - wcwidth.width(word))  # the indent gives way to a long word
            lines.append((later if lines else first)[:room] + word)
    return lines


def _words(text: str, room: int, *, cuts_names: bool) -> Iterator[str]:
    for word in _WORD.findall(text):
        if "`" in word or wcwidth.width(word) <= room:
            yield word
            continue
        # A quotation that fills more than a line is prose, such as the reason for a pause.
        for part in word.split():
            yield from wcwidth.wrap(part, room, break_on_hyphens=False) if cuts_names else [part]
