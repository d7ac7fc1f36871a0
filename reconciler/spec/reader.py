"""Reads a desired spec, and collects every error in it."""

import itertools
import re
from collections.abc import Mapping, Sequence

from reconciler.base.text import quote
from reconciler.model.counts import FIELDS, Field
from reconciler.model.desired import DesiredGroup, Diagnostic, Spec
from reconciler.rules.spelling import LONGEST_KEY, fold, nearest
from reconciler.spec.document import DocumentError, Node, normalise, parse_documents, typing_slip
from reconciler.spec.numbers import parse_count

MAX_BYTES = 1024 * 1024
MAX_GROUPS = 1000
_MAX_ERRORS = 1000
_MOST_GUESSES = 20

GROUPS_KEY = "workerGroupSpecs"
NAME_KEY = "groupName"
HOSTS_KEY = "numOfHosts"
# KubeRay's other worker-group keys, so that a block pasted from a RayService works.
IGNORED_KEYS = (
    "idleTimeoutSeconds",
    "labels",
    "priority",
    "rayStartParams",
    "resources",
    "scaleStrategy",
    "suspend",
    "template",
)
GROUP_KEYS = (NAME_KEY, *(field.value for field in FIELDS), HOSTS_KEY, *IGNORED_KEYS)

_TEMPLATE_BLANKS = {"<no value>", "<nil>"}  # how Go templates print a missing value
# Curly quotes, invisible spaces and undecodable bytes make a name that only looks right.
_PASTE_DAMAGE = re.compile("[\u00a0\u2000-\u200f\u2018-\u201f\u202f\u2060\u3000\ufeff\ufffd]")


_TOP_KEYS = {fold(GROUPS_KEY): GROUPS_KEY}
_GROUP_KEYS = {fold(key): key for key in GROUP_KEYS}


def read_spec(text: str, origin: str) -> Spec:
    reader = _Reader()
    groups: list[DesiredGroup] = []
    try:
        groups = reader.read(text)
    except DocumentError as error:
        reader.errors.append(error.diagnostic)
    return Spec(
        origin,
        groups=() if reader.errors else tuple(groups),
        errors=_in_order(reader.errors),
        warnings=_in_order(reader.warnings),
    )


def _may_be_ours(top_key: Node) -> bool:
    return top_key.is_merge_key or bool(
        nearest(top_key.text or "", [GROUPS_KEY, NAME_KEY, *FIELDS])
    )


def _in_order(diagnostics: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Sorts diagnostics by line, and drops the repeats that aliases cause."""
    return tuple(sorted(dict.fromkeys(diagnostics), key=lambda diagnostic: diagnostic.line or 0))


class _Reader:
    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    def read(self, text: str) -> list[DesiredGroup]:
        if len(text) > MAX_BYTES or len(text.encode(errors="replace")) > MAX_BYTES:
            raise DocumentError(None, "the spec is larger than 1 MiB")
        documents = list(itertools.islice(parse_documents(normalise(text)), 2))
        if not documents:
            raise DocumentError(1, f"the spec is empty; it needs a {GROUPS_KEY} list")
        if len(documents) > 1:
            self._error(documents[1], "a second YAML document starts here; a spec is only one")
        groups: dict[str, DesiredGroup] = {}
        for entry in self._entries(documents[0]):
            group = self._group(entry)
            if group and (first := groups.setdefault(group.name, group)) is not group:
                self._error(
                    entry, f"group {quote(group.name)} is given twice (first on line {first.line})"
                )
        if not groups and not self.errors:
            self._error(documents[0], f"the spec is empty; {GROUPS_KEY} has no groups")
        return list(groups.values())

    def _entries(self, root: Node) -> Sequence[Node]:
        if not root.is_mapping:
            found = "a list" if root.is_list else "plain text"
            raise DocumentError(root.line, f'expected "{GROUPS_KEY}:" at the top, found {found}')
        if root.children and not any(_may_be_ours(key) for key, _ in root.pairs()[:_MOST_GUESSES]):
            # Nothing of it is quoted: it may be any file, or any ConfigMap's value.
            raise DocumentError(root.line, f'expected "{GROUPS_KEY}:" at the top, found other keys')
        entries = self._keys(root, _TOP_KEYS).get(GROUPS_KEY)
        if entries is None or entries.is_empty:
            return []
        if not entries.is_list:
            raise DocumentError(entries.line, f'{GROUPS_KEY} must be a list: start groups with "-"')
        if len(entries.children) > MAX_GROUPS:
            raise DocumentError(entries.line, f"more than {MAX_GROUPS:,} groups")
        return entries.children

    def _group(self, entry: Node) -> DesiredGroup | None:
        if entry.is_empty:
            self.warnings.append(Diagnostic(entry.line, "an empty group is left out"))
            return None
        if not entry.is_mapping:
            self._error(entry, f'a group needs keys such as "{NAME_KEY}: ..."')
            return None
        values = self._keys(entry, _GROUP_KEYS)
        counts = {
            field: count
            for field in FIELDS
            if (count := self._count(field, values.get(field))) is not None
        }
        hosts = self._count(HOSTS_KEY, values.get(HOSTS_KEY))
        if Field.MIN in counts and counts[Field.MIN] > counts.get(Field.MAX, counts[Field.MIN]):
            self._error(
                values[Field.MIN],
                f"minReplicas {counts[Field.MIN]} is above maxReplicas {counts[Field.MAX]}",
            )
        name = self._name(entry, values.get(NAME_KEY))
        return None if name is None else DesiredGroup(name, counts, hosts, entry.line)

    def _name(self, entry: Node, node: Node | None) -> str | None:
        if node is None or node.is_empty or node.text in _TEMPLATE_BLANKS:
            self._error(node or entry, f"the group has no {NAME_KEY}")
        elif node.text is None or node.odd_tag:
            self._not_a_scalar(NAME_KEY, node, "text")
        elif damage := _PASTE_DAMAGE.search(node.text):
            self._error(
                node,
                f"{NAME_KEY} {node.describe()} has the character U+{ord(damage[0]):04X}; "
                "retype it, and save as UTF-8",
            )
        else:
            return node.text.strip(" \n" if node.style in {"|", ">"} else " ")
        return None

    def _count(self, key: str, node: Node | None) -> int | None:
        if node is None:
            return None
        if node.odd_tag or node.text is None:
            self._not_a_scalar(key, node, "a whole number")
        elif node.is_empty or node.text in _TEMPLATE_BLANKS:
            self.warnings.append(Diagnostic(node.line, f"{key} is empty, so it is not managed"))
        else:
            try:
                return parse_count(node.text)
            except ValueError as error:
                # A plain value swallows the lines indented below it; quote only its own.
                shown = quote(re.split(r"(?<=\S)\s+\S+:", node.text[:200])[0])
                self._error(node, f"{key} {shown} {error}")
        return None

    def _not_a_scalar(self, key: str, node: Node, wanted: str) -> None:
        found = f"a value tagged {quote(node.odd_tag)}" if node.odd_tag else node.describe()
        if node.is_mapping and node.children and node.children[0].is_mapping:
            found = "a template that was not rendered"
        self._error(node, f"{key} must be {wanted}, but is {found}")

    def _keys(self, mapping: Node, known: Mapping[str, str]) -> dict[str, Node]:
        """Returns a mapping's values by proper key. As in YAML, its own keys beat merged ones."""
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        lines: dict[str, int] = {}
        for key, value in mapping.pairs():
            name = "<<" if key.is_merge_key else known.get(fold(key.text or ""))
            if name is None:
                self._unknown(key, known)
            elif name in lines:
                self._error(key, f"{name} is given twice (first on line {lines[name]})")
            else:
                lines[name] = key.line
                if key.is_merge_key:
                    merged = self._merged(value, known)
                else:
                    own[name] = value
        return merged | own

    def _merged(self, value: Node, known: Mapping[str, str]) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for source in value.children if value.is_list else [value]:
            if source.is_mapping:
                merged = self._keys(source, known) | merged
            else:
                self._error(source, '"<<" can only merge mappings')
        return merged

    def _unknown(self, key: Node, known: Mapping[str, str]) -> None:
        text = (key.text or "")[:LONGEST_KEY]
        if slip := typing_slip(text):
            advice = slip
        elif known is _TOP_KEYS and fold(text) in _GROUP_KEYS:
            advice = f"it belongs in a group, under {GROUPS_KEY}"
        elif len(self.errors) < _MOST_GUESSES and (guess := nearest(text, known.values())):
            advice = f"did you mean {guess}?"
        else:
            advice = "expected " + ", ".join(k for k in known.values() if k not in IGNORED_KEYS)
        self._error(key, f"unknown key {key.describe()}; {advice}")

    def _error(self, node: Node, cause: str) -> None:
        if len(self.errors) >= _MAX_ERRORS:
            raise DocumentError(node.line, f"gave up after {_MAX_ERRORS:,} errors")
        self.errors.append(Diagnostic(node.line, cause))
