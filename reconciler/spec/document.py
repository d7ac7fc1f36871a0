"""YAML or JSON text as a bounded tree that keeps line numbers and the spelling of scalars.

`yaml.safe_load` will not do: it reads 010 as 8 and `no` as false, keeps the last of two equal
keys, and has no limits.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from reconciler.base.text import quote
from reconciler.model.desired import Diagnostic

MAX_DEPTH = 64
MAX_NODES = 250_000  # with every alias expanded

_CHARACTERS_PER_NODE = 16
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CORE_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "null", "map", "seq", "merge")
}
_NULLS = {"~", "null", "Null", "NULL"}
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


@dataclass(slots=True)
class Node:
    """A scalar has `text`. A mapping's `children` are its keys and values in turn."""

    line: int
    text: str | None = None
    style: str = ""  # a scalar's quote or block sign
    is_mapping: bool = False
    odd_tag: str | None = None
    children: list["Node"] = field(default_factory=list)
    size: int = 1
    depth: int = 0

    @property
    def is_list(self) -> bool:
        return self.text is None and not self.is_mapping

    @property
    def is_empty(self) -> bool:
        if self.text is None:
            return False
        return not self.text.strip() or (not self.style and self.text in _NULLS)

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
    """A stray byte is harmless in a comment, and refused later in a key, name or count."""
    return data.decode(json.detect_encoding(data), errors="replace")


def normalise(text: str) -> str:
    text = re.sub(r"\r+\n?", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
    if text.lstrip().startswith("{"):
        # Valid JSON that YAML refuses: tabs around the document, and escaped surrogate pairs.
        text = re.sub(r"(?m)^[ \t]+", " ", text.rstrip())
        text = _SURROGATE_PAIR.sub(lambda pair: str(json.loads(f'"{pair[0]}"')), text)
    return text


def parse_documents(text: str) -> Iterator[Node]:
    """Each document of normalised text that is not empty."""
    if forbidden := _FORBIDDEN.search(text):
        raise DocumentError(
            text.count("\n", 0, forbidden.start()) + 1,
            "a control character is not allowed; save it as UTF-8 text",
        )
    builder = _TreeBuilder()
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            if (root := builder.take(event)) is not None:
                builder = _TreeBuilder()
                if not root.is_empty:
                    yield root
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except (yaml.YAMLError, UnicodeError):
        raise DocumentError(None, "broken YAML: it is not valid text") from None


def typing_slip(line: str) -> str | None:
    return next((advice for pattern, advice in _TYPING_SLIPS if pattern.search(line)), None)


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> DocumentError:
    """Built from the parts, because the error's own text quotes the document."""
    lines = text.rstrip("\n").split("\n")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line + 1, len(lines)) for mark in marks] or [1]
    if "nesting depth" in str(error.problem):  # the parser looks ahead, and has its own limit
        return DocumentError(numbers[0], _TOO_DEEP)
    heading = [1] if text.startswith(("//", "/*")) else []  # above JSON, it fails only further down
    for number in (*heading, *numbers, max(1, numbers[0] - 1)):
        if slip := typing_slip(lines[number - 1]):
            return DocumentError(number, f"broken YAML: {slip}")
    cause = f"broken YAML: {_QUOTED_FIND.sub('', str(error.problem))}"
    if error.context and numbers[-1] != numbers[0]:
        cause += f" ({error.context} from line {numbers[-1]})"
    return DocumentError(numbers[0], cause)


class _TreeBuilder:
    """Builds one document from parser events, and stops at the first one past a limit."""

    def __init__(self) -> None:
        self._open: list[tuple[Node, str | None]] = []
        self._anchors: dict[str, Node] = {}
        self._total = 0

    def take(self, event: Any) -> Node | None:  # noqa: ANN401 - PyYAML's events are untyped
        """Returns the root once it is complete."""
        line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            node = Node(line, event.value, event.style or "", odd_tag=_odd(event.tag))
            self._admit(node, line)
            node.size += len(event.value) // _CHARACTERS_PER_NODE  # for each alias that repeats it
            return self._attach(node, event.anchor)
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            node = Node(line, is_mapping=is_mapping, odd_tag=_odd(event.tag), depth=1)
            self._admit(node, line)
            self._open.append((node, event.anchor))
        elif isinstance(event, yaml.CollectionEndEvent):
            return self._attach(*self._open.pop())
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                # Not by its name, which may be a password that starts with a star.
                cause = 'an alias has no complete anchor above it; quote text that starts with "*"'
                raise DocumentError(line, cause)
            self._admit(self._anchors[event.anchor], line)
            return self._attach(self._anchors[event.anchor], None)
        return None

    def _admit(self, node: Node, line: int) -> None:
        self._total += node.size
        if self._total > MAX_NODES:
            raise DocumentError(line, f"more than {MAX_NODES:,} values, with aliases expanded")
        if len(self._open) + node.depth > MAX_DEPTH:
            raise DocumentError(line, _TOO_DEEP)

    def _attach(self, node: Node, anchor: str | None) -> Node | None:
        if anchor:
            self._anchors[anchor] = node
        if not self._open:
            return node
        parent = self._open[-1][0]
        parent.children.append(node)
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth + 1)
        return None


def _odd(tag: str | None) -> str | None:
    return None if tag in _CORE_TAGS else tag
