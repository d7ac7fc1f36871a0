"""YAML or JSON text as a bounded tree that keeps line numbers and the spelling of scalars.

`yaml.safe_load` will not do: it reads 010 as 8 and `no` as false, keeps the last of two equal
keys, and has no limits.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from reconciler.base.text import quote
from reconciler.model.desired import Diagnostic

MAX_DEPTH = 64
MAX_NODES = 250_000  # with every alias expanded
MAX_MANIFEST_DEPTH = 200
TAG = "tag:yaml.org,2002:"  # what `!!` stands for
NULLS = {"", "~", "null", "Null", "NULL"}

_MANIFEST_ALIAS_NODES = 2_000_000  # kubectl gives up at about 1,200,000
_CHARACTERS_PER_NODE = 16
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CORE_TAGS = {None, "!"} | {
    TAG + name for name in ("str", "int", "float", "null", "map", "seq", "merge")
}
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_SURROGATE_PAIR = re.compile(r"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
# Without libyaml, PyYAML's words end with what it found.
_QUOTED_FIND = re.compile(r"""(?:, but (?:found|got)|(?<=character)|(?<=handle)) ['"].*['"]""")
_TYPING_SLIPS = (
    (re.compile(r"^ *\t"), "indent with spaces, not tabs"),
    (re.compile("[\u00a0\u2000-\u200b\u202f\u3000]"), "the line has an unusual space; retype it"),
    (re.compile("[\u2018\u2019\u201c\u201d]"), "use straight quotes, not curly ones"),
    (re.compile("^ *[\u2010-\u2015\u2022\u2212] "), 'start an item with a plain "-"'),
    (re.compile(r"\{\{"), "the line looks like a template that was not rendered"),
    (re.compile(r"^(<{7}|={7}|>{7})"), "the line is a merge conflict marker"),
    (re.compile(r"^\s*```"), "remove the Markdown fence"),
    (re.compile(r"(^|\s)(//|/\*)"), 'comments start with "#"'),
)


class DocumentError(Exception):
    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(cause)
        self.diagnostic = Diagnostic(line, cause)


@dataclass(slots=True, eq=False)
class Node:
    """A YAML node. A scalar has `text`. A mapping's `children` are its keys and values in turn."""

    line: int
    text: str | None = None
    style: str = ""  # a scalar's quote or block sign
    tag: str | None = None
    is_mapping: bool = False
    children: Sequence["Node"] = ()
    by_key: dict[str, "Node"] | None = None  # kept by `values.entries`

    @property
    def odd_tag(self) -> str | None:
        return None if self.tag in _CORE_TAGS else self.tag

    @property
    def is_list(self) -> bool:
        return self.text is None and not self.is_mapping

    @property
    def is_empty(self) -> bool:
        if self.text is None:
            return False
        return not self.text.strip() or (not self.style and self.text in NULLS)

    @property
    def is_merge_key(self) -> bool:
        return self.text == "<<" and not self.style

    def pairs(self) -> list[tuple["Node", "Node"]]:
        if not self.is_mapping:
            return []
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    def describe(self) -> str:
        return self.kind if self.text is None else quote(self.text)

    @property
    def kind(self) -> str:
        if self.text is not None:
            return "text"
        return "a mapping" if self.is_mapping else "a list"


def decode(data: bytes) -> str:
    """Decodes bytes. A stray one is harmless in a comment, and refused later in a key or value."""
    return data.decode(json.detect_encoding(data), errors="replace")


def normalise(text: str) -> str:
    text = re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
    if text.lstrip().startswith("{"):
        # Valid JSON that YAML refuses: tabs around the document, and escaped surrogate pairs.
        text = re.sub(r"(?m)^[ \t]+", " ", text.rstrip())
        text = _SURROGATE_PAIR.sub(lambda pair: str(json.loads(f'"{pair[0]}"')), text)
    return text


def parse_documents(text: str, *, manifest: bool = False) -> Iterator[Node]:
    """Yields each document that is not empty. A `manifest` may be a List, and so of any length."""
    if forbidden := _FORBIDDEN.search(text):
        raise DocumentError(
            text.count("\n", 0, forbidden.start()) + 1,
            "a control character is not allowed; save it as UTF-8 text",
        )
    most_nodes = len(text) + _MANIFEST_ALIAS_NODES if manifest else MAX_NODES
    most_depth = MAX_MANIFEST_DEPTH if manifest else MAX_DEPTH
    events = iter(_LOADER(text).get_event, None)
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                root = _tree(events, most_nodes, most_depth, manifest=manifest)
                if not root.is_empty:
                    yield root
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, most_depth) from None
    except (yaml.YAMLError, UnicodeError):
        raise DocumentError(None, "broken YAML: it is not valid text") from None


def too_deep(line: int, most_depth: int) -> DocumentError:
    return DocumentError(line, f"nested more than {most_depth} deep")


def typing_slip(line: str) -> str | None:
    return next((advice for pattern, advice in _TYPING_SLIPS if pattern.search(line)), None)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, most_depth: int) -> DocumentError:
    """Words a YAML error from its parts, because the error's own text quotes the document."""
    lines = text.rstrip("\n").split("\n")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line + 1, len(lines)) for mark in marks] or [1]
    if "nesting depth" in str(error.problem):  # the parser looks ahead, and has its own limit
        return too_deep(numbers[0], most_depth)
    heading = [1] if text.startswith(("//", "/*")) else []  # above JSON, it fails only further down
    for number in (*heading, *numbers, max(1, numbers[0] - 1)):
        if slip := typing_slip(lines[number - 1]):
            return DocumentError(number, f"broken YAML: {slip}")
    cause = f"broken YAML: {_QUOTED_FIND.sub('', str(error.problem))}"
    if error.context and numbers[-1] != numbers[0]:
        cause += f" ({error.context} from line {numbers[-1]})"
    return DocumentError(numbers[0], cause)


def _tree(events: Iterator[Any], most_nodes: int, most_depth: int, *, manifest: bool) -> Node:
    """Builds one document from parser events, and stops at the first one past a limit."""
    siblings: list[Node] = []
    parents: list[tuple[list[Node], str | None]] = []  # each one's siblings, and its anchor
    anchors: dict[str | None, Node] = {}
    extents: dict[Node, tuple[int, int]] = {}
    total = 0
    for event in events:
        kind, line, size, depth = type(event), event.start_mark.line + 1, 1, 0
        if kind is yaml.ScalarEvent:
            anchors[event.anchor] = node = Node(line, event.value, event.style or "", event.tag)
            siblings.append(node)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            children: list[Node] = []
            is_mapping = kind is yaml.MappingStartEvent
            siblings.append(Node(line, None, "", event.tag, is_mapping, children))
            parents.append((siblings, event.anchor))
            siblings = children
            if manifest:
                anchors.pop(event.anchor, None)
        elif kind is yaml.AliasEvent:
            siblings.append(_anchored(anchors, event.anchor, line))
            size, depth = _extent(siblings[-1], extents)
        elif kind is yaml.DocumentEndEvent:
            break
        else:
            siblings, anchor = parents.pop()
            if not (manifest and anchor in anchors):  # to kubectl, the same anchor inside it wins
                anchors[anchor] = siblings[-1]
            continue
        total += size
        if total > most_nodes:
            raise DocumentError(line, f"more than {most_nodes:,} values, with aliases expanded")
        if len(parents) + depth > most_depth:
            raise too_deep(line, most_depth)
    return siblings[0]


def _anchored(anchors: dict[str | None, Node], name: str, line: int) -> Node:
    if name not in anchors:
        # Not by its name, which may be a password that starts with a star.
        cause = 'an alias has no complete anchor above it; quote text that starts with "*"'
        raise DocumentError(line, cause)
    return anchors[name]


def _extent(node: Node, known: dict[Node, tuple[int, int]]) -> tuple[int, int]:
    """How many values an alias of this node adds, and how many levels."""
    if node.text is not None:
        return 1 + len(node.text) // _CHARACTERS_PER_NODE, 0
    if node not in known:
        inner = [_extent(child, known) for child in node.children]
        sizes, depths = zip((0, 0), *inner, strict=True)
        known[node] = 1 + sum(sizes), 1 + max(depths)
    return known[node]
