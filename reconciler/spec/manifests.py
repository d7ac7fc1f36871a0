"""Tells files of manifests from other files, and finds the objects in their documents."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from reconciler.base.text import printable
from reconciler.spec.document import DocumentError, Node
from reconciler.spec.stream import pieces
from reconciler.spec.values import descend, entries, text_of

LOOKS_LIKE_SPEC = re.compile(r"""(?im)\A\s*\{\s*["']?worker[-_]?group|^worker[-_]?group\w*:""")
_FIRST_CONTENT = re.compile(r"(?m)^( *)(?!---|%)([^\s#])")
# In lower case. Each starts with plain letters, which makes a search of a large file fast.
_OUR_KIND = re.compile(
    r"""kind["']?\s*:\s*(?:[&!|>#].{0,80}?\s+){0,3}["']?(?:ray.?service|config.?map|\*)"""
)
_OUR_SIGNS = (
    _OUR_KIND,
    re.compile(r"raydrift\.io/"),
    re.compile(r"workers\.yaml"),
    re.compile(r"""worker[-_]?group\w{0,9}["']?\s*:(?!\s*\d)"""),  # no token with its number
)


@dataclass(frozen=True, slots=True)
class Manifest:
    """An object, or a List of them, with its place in a file."""

    file: str
    lines_above: int
    root: Node
    implied_kind: str = ""  # the items of a RayServiceList need not state theirs

    def objects(self, *, nested: bool = False) -> Iterator["Manifest"]:
        """Yields this object, or its items. To kubectl, any document with `items` is a List."""
        items = self.node("items")
        if items.is_list or (items.line and not nested and items.text is not None):
            for item in items.children:
                kind = self.kind.removesuffix("List")
                yield from replace(self, root=item, implied_kind=kind).objects(nested=True)
        else:
            yield self

    def node(self, *path: str) -> Node:
        return descend(self.root, *path)

    def text(self, *path: str) -> str | None:
        return text_of(self.node(*path)) or None

    def texts(self, *path: str) -> dict[str, str]:
        return {key: text_of(value) for key, value in entries(self.node(*path)).items()}

    def line_of(self, node: Node) -> int:
        return (node.line or self.root.line) + self.lines_above

    @property
    def kind(self) -> str:
        return self.text("kind") or ("" if self.text("apiVersion") else self.implied_kind)

    @property
    def name(self) -> str:
        return printable(self.text("metadata", "name") or "(unnamed)")

    @property
    def namespace(self) -> str | None:
        return self.text("metadata", "namespace")


def may_be_ours(text: str) -> bool:
    """Whether text may hold a RayService, a ConfigMap or a spec, even a broken one."""
    lowered = text.lower()
    return any(sign.search(lowered) for sign in _OUR_SIGNS)


def has_manifests(text: str) -> bool:
    """Whether normalised text is manifests. For broken text, this decides the error message."""
    if LOOKS_LIKE_SPEC.search(text):
        return False
    indent, first = found.groups() if (found := _FIRST_CONTENT.search(text)) else ("", "")
    margin = r"[{,]\s*" if first == "{" else f"^(?:{indent})?"
    if re.search(margin + r"""["']?(apiVersion|kind)["']?\s*:""", text, re.MULTILINE):
        return True
    if "kind" not in text:
        return False
    try:  # an unusual layout, such as a mapping behind an anchor
        roots = filter(None, (piece.parse()[0] for piece in pieces(text)))
        tops = (top for root in roots for top in (root.children if root.is_list else [root]))
        return any({"kind", "apiVersion"} <= entries(top).keys() for top in tops)
    except DocumentError:
        return _OUR_KIND.search(text.lower()) is not None
