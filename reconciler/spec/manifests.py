"""Finds the ConfigMaps and RayServices in files of manifests, such as `helm template` output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reconciler.base.text import printable
from reconciler.model.desired import Diagnostic
from reconciler.spec.document import DocumentError, Node, parse_documents

LOOKS_LIKE_SPEC = re.compile(r'(?im)\A\s*\{\s*"worker[-_]?group|^worker[-_]?group\w*:')
_FIRST_CONTENT = re.compile(r"(?m)^( *)(?!---|%)([^\s#])")
_DOCUMENT_START = re.compile(r"(?m)^(?=---(?:\s|$))")
_DIRECTIVE = re.compile(r"(?m)^%YAML .*$")


@dataclass(frozen=True, slots=True)
class Document:
    """A place in a file's text. It costs almost nothing to keep, and can be parsed again."""

    file: str
    file_text: str
    start: int
    end: int
    lines_above: int

    def manifests(self) -> Iterator["Manifest"]:
        """Raises DocumentError, with a line of the file."""
        try:
            for root in parse_documents(_DIRECTIVE.sub("", self.file_text[self.start : self.end])):
                for node in descend(root, "items").children or [root]:
                    yield Manifest(self, node)
        except DocumentError as error:
            line = (error.diagnostic.line or 1) + self.lines_above
            raise DocumentError(line, str(error)) from None


@dataclass(frozen=True, slots=True)
class Manifest:
    document: Document
    root: Node

    def node(self, *path: str) -> Node:
        return descend(self.root, *path)

    def text(self, *path: str) -> str | None:
        return self.node(*path).text or None

    def texts(self, *path: str) -> dict[str, str]:
        return {key: value.text or "" for key, value in values(self.node(*path)).items()}

    def line_of(self, node: Node) -> int:
        return (node.line or self.root.line) + self.document.lines_above

    def diagnostic(self, node: Node, cause: str) -> tuple[str, Diagnostic]:
        return self.document.file, Diagnostic(self.line_of(node), cause)

    @property
    def name(self) -> str:
        return printable(self.text("metadata", "name") or "(unnamed)")

    @property
    def namespace(self) -> str | None:
        return self.text("metadata", "namespace")


def has_manifests(text: str) -> bool:
    """Judged from the text, because a file that does not parse needs the right message too."""
    first = _FIRST_CONTENT.search(text)
    if first is None or LOOKS_LIKE_SPEC.search(text):
        return False
    margin = r"[{,]\s*" if first[2] == "{" else f"^(?:{first[1]})?"
    return re.search(margin + r"""["']?(apiVersion|kind)["']? *:""", text, re.MULTILINE) is not None


def documents(file: str, text: str) -> Iterator[Document]:
    """Split before parsing, so that a broken one does not hide the next."""
    start, lines_above = 0, 0
    for end in (*(match.start() for match in _DOCUMENT_START.finditer(text)), len(text)):
        yield Document(file, text, start, end, lines_above)
        start, lines_above = end, lines_above + text.count("\n", start, end)


def values(mapping: Node) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for key, value in mapping.pairs():
        if key.is_merge_key:
            for source in value.children if value.is_list else [value]:
                found = values(source) | found
        else:
            found[key.text or ""] = value
    return found


def descend(node: Node, *path: str) -> Node:
    for key in path:
        node = values(node).get(key) or Node(line=0, text="")
    return node
