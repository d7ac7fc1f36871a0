"""Cuts a file into documents as kubectl does: JSON values first, then YAML between `---` lines.

A YAML library cannot do the cutting. kubectl does it by lines before it parses, ends the last line
with a newline, and reads only the first document of each piece.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from reconciler.spec.document import (
    MAX_MANIFEST_DEPTH,
    DocumentError,
    Node,
    parse_documents,
    too_deep,
)

_JSON_START = re.compile(r"\s*(?=\{)")
_JSON_WORD = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}\n]|[^][{}\s,:]+')
_BLANK_LINES = re.compile(r"\s*(\n|\Z)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SEPARATOR = re.compile(r"\n(?=---(?:[^\S\n]*(?:#.*)?(\n|\Z)|\s))")
_DIRECTIVE = re.compile(r"%YAML (?<![^\n]%YAML ).*")


@dataclass(frozen=True, slots=True)
class Piece:
    """Text that kubectl parses by itself. Lines of nodes and errors count from its start."""

    text: str
    lines_above: int
    is_json: bool = False

    def parse(self) -> tuple[Node | None, int | None]:
        """Returns the piece's document, and the line of any text after it. Raises DocumentError."""
        if self.is_json:
            return _json_tree(self.text), None
        text = self.text.removeprefix("\ufeff").removesuffix("\n") + "\n"
        text = _DIRECTIVE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
        documents = parse_documents(text, manifest=True)
        root = next(documents, None)
        try:
            return root, next((each.line for each in documents), None)
        except DocumentError as error:
            return root, error.diagnostic.line


def pieces(text: str) -> Iterator[Piece]:
    """The pieces of a file, in order. A broken one does not hide the next."""
    text = text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n")
    lines_above, counted = 0, 0
    for start, end, is_json in _spans(text):
        lines_above, counted = lines_above + text.count("\n", counted, start), start
        yield Piece(text[start:end], lines_above, is_json)


def _spans(text: str) -> Iterator[tuple[int, int, bool]]:
    start, decoder = 0, json.JSONDecoder(object_pairs_hook=len)  # only the end is wanted
    with suppress(ValueError, RecursionError):  # it may still be YAML, whose errors say more
        while opening := _JSON_START.match(text, start):
            _, end = decoder.raw_decode(text, opening.end())
            yield start, end, True
            start = end
    if blank := start and _BLANK_LINES.match(text, start):  # they may hold tabs, which YAML refuses
        start = blank.end()
    for separator in _SEPARATOR.finditer(text, start):
        if separator.end() > start:
            yield start, separator.end(), False
            # kubectl refuses a document that starts on the line of its `---`. Helm takes it.
            start = separator.end(1) if separator[1] is not None else separator.end()
    yield start, len(text), False


def _json_tree(text: str) -> Node:
    """The tree of valid JSON. YAML refuses some of it, and `json` gives no lines."""
    line = 1
    siblings: list[Node] = []
    parents: list[list[Node]] = []
    for word in _JSON_WORD.findall(text):
        if word == "\n":
            line += 1
        elif word[0] == '"':
            value = _SURROGATE.sub("\ufffd", json.loads(word)) if "\\" in word else word[1:-1]
            siblings.append(Node(line, value, '"'))
        elif word in "{[":
            children: list[Node] = []
            siblings.append(Node(line, is_mapping=word == "{", children=children))
            parents.append(siblings)
            siblings = children
            if len(parents) > MAX_MANIFEST_DEPTH:
                raise too_deep(line, MAX_MANIFEST_DEPTH)
        elif word in "}]":
            siblings = parents.pop()
        else:
            siblings.append(Node(line, word))
    return siblings[0]
