"""Parses a list as it arrives, so that only one item at a time is held as a dictionary."""

import codecs
import json
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from reconciler.kube.resources import Json

T = TypeVar("T")

_ITEMS_BEGIN = re.compile(r'"items"\s*:\s*\[')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()


class NotAListError(Exception):
    """The reply is cut short, or is something else."""


def read_list(chunks: Iterable[bytes], convert: Callable[[Json], T]) -> tuple[list[T], Json]:
    """Returns what `convert` makes of each item, and the list's own metadata."""
    items: list[T] = []
    opening, text, enough = "", "", 0

    for piece in codecs.iterdecode(chunks, "utf-8", "replace"):
        text += piece
        if not opening and (begin := _ITEMS_BEGIN.search(text)):
            opening, text = text[: begin.end()], text[begin.end() :]
        if opening and len(text) >= enough:
            text = _convert_whole_items(text, convert, items)
            enough = 2 * len(text)  # or a large item would be parsed anew for each small chunk
    text = _convert_whole_items(text, convert, items) if opening else text
    try:
        without_items = json.loads(opening + text)
        is_whole = not without_items["items"]
    except (ValueError, LookupError, TypeError):
        is_whole = False
    if not is_whole or not isinstance(without_items.get("metadata"), dict):
        raise NotAListError
    return items, without_items["metadata"]


def _convert_whole_items(text: str, convert: Callable[[Json], T], items: list[T]) -> str:
    """Adds each complete item in the text to `items`, and returns the text that is left."""
    end = 0
    while (gap := _BETWEEN_ITEMS.match(text, end)) and text.startswith("{", end := gap.end()):
        try:
            raw, end = _DECODER.raw_decode(text, end)
        except ValueError:
            break
        items.append(convert(raw))
    return text[end:]
