"""What kubectl makes of a node: the type of a scalar, and the entries of a mapping.

These are the rules of go-yaml 2, which differ from those of every version of YAML.
"""

import base64
import math
import re
from array import array
from contextlib import suppress
from decimal import Decimal

from reconciler.spec.document import NULLS, TAG, Node

_ABSENT = Node(line=0, text="")
_WORDS: dict[str, bool | None] = dict.fromkeys(NULLS) | {
    spelling: meaning
    for words, meaning in (("y yes on true", True), ("n no off false", False))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_BINARY = TAG + "binary"
_TYPED = {TAG + name for name in ("bool", "int", "float", "null")}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO]?[0-7]{1,22}|0[bB][01]{1,64}|\d{1,20})")
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def scalar(node: Node) -> str | float | bool | None:
    """The value that kubectl sends. A mapping or a list has none."""
    value = _resolved(node)
    if type(value) is float and value.is_integer() and abs(value) < 2**63:
        return int(Decimal(repr(value)))  # it passes through JSON, as its shortest digits
    return value


def text_of(node: Node) -> str:
    """A scalar as text, even if it has another type. A null, a mapping or a list is empty."""
    value = _resolved(node)
    return value if isinstance(value, str) else "" if value is None else node.text or ""


def entries(mapping: Node) -> dict[str, Node]:
    """Values by key. The last key wins, and so `<<` replaces the keys that are above it."""
    if not mapping.is_mapping:
        return {}
    if mapping.by_key is None:
        mapping.by_key = found = {}
        nodes = iter(mapping.children)
        for key, value in zip(nodes, nodes, strict=True):
            if key.text == "<<" and _merges(key):
                for source in reversed(value.children) if value.is_list else [value]:
                    found.update(entries(source))
            else:
                found[_key(key)] = value
    return mapping.by_key


def descend(node: Node, *path: str) -> Node:
    """The node at a path of keys, or an empty scalar on line 0."""
    for key in path:
        node = entries(node).get(key, _ABSENT)
    return node


def _resolved(node: Node) -> str | float | bool | None:
    text, tag = node.text, node.tag
    if text is None:
        return None
    if tag == _BINARY:
        with suppress(ValueError):
            return base64.b64decode(text).decode(errors="replace")
    if (node.style or tag) and tag not in _TYPED:
        return text
    if text in _WORDS:
        return _WORDS[text]
    return _number(text) if text[0] in "+-.0123456789" else text


def _number(text: str) -> str | float:
    """The number that plain text spells, or else the text."""
    if text[0] == "." and re.search(r"(?<!\d)_|_(?!\d)", text):
        return text
    digits = text.replace("_", "")
    if digits.isascii() and _INTEGER.fullmatch(digits):
        with suppress(ValueError):  # 08 is no octal number, so it is read below
            whole = int(digits, 8 if re.match(r"[-+]?0\d", digits) else 0)
            if -(2**63) <= whole < 2**64:
                return whole if whole < 2**63 else float(whole)
    if _NUMBER.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def _merges(key: Node) -> bool:
    return key.tag in {"!", TAG + "merge"} if key.tag else not key.style


def _key(node: Node) -> str:
    """Returns a key as the text that JSON needs: `on` becomes "true", and `3.10` becomes "3.1"."""
    value = _resolved(node)
    if isinstance(value, str):
        return value
    if not isinstance(value, float):
        return str(value).lower()
    single = array("f", [value])  # Go prints the fewest digits that give the same 32 bits
    spellings = (f"{single[0]:.{places}e}" for places in range(9))
    shortest = next(each for each in spellings if array("f", [float(each)]) == single)
    return shortest if abs(float(shortest)) >= 1e6 else f"{float(shortest):.9g}"
