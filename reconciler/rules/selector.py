"""Evaluates label selectors locally, where the API server has not applied them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

Labels = Mapping[str, str]

_BETWEEN_TERMS = re.compile(r",(?![^(]*\))")
_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==|!=|=)\s*(?P<value>[\w.-]*)"
    r"|\s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)\s*",
    re.ASCII,
)


def read_selector(selector: str) -> Callable[[Labels], bool]:
    """Parses a selector into a test of labels. Raises ValueError with any unreadable term."""
    terms = [_term(text) for text in _BETWEEN_TERMS.split(selector)]
    return lambda labels: all(term(labels) for term in terms)


def _term(text: str) -> Callable[[Labels], bool]:
    match = _TERM.fullmatch(text)
    if match is None:
        raise ValueError(text)
    if absent := match["absent"]:
        return lambda labels: absent not in labels
    key, operator = match["key"], match["sign"] or match["word"]
    if operator is None:
        return lambda labels: key in labels
    values = {value.strip() for value in (match["value"] or match["values"] or "").split(",")}
    return lambda labels: (labels.get(key) in values) != (operator in {"!=", "notin"})
