"""A RayService manifest as the API server would store it: typed, and with the CRD's defaults.

Unlike a desired spec, it reaches raydrift through kubectl or Helm, so their YAML rules apply.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from reconciler.base.text import printable, quote, shorten
from reconciler.model.counts import CRD_DEFAULTS, FIELDS
from reconciler.model.desired import Diagnostic
from reconciler.rules.spelling import fold
from reconciler.spec.document import Node, typing_slip
from reconciler.spec.manifests import Manifest
from reconciler.spec.reader import GROUPS_KEY, HOSTS_KEY, NAME_KEY
from reconciler.spec.values import entries, scalar

# A type, a list of one shape, or shapes by key. `*` is any key, and None is any value.
Shape = type | list["Shape"] | Mapping[str, "Shape"] | None

_METADATA: Shape = {"*": str}  # a null is empty text here, but is dropped from a spec
_POD: Shape = {
    "containers": [{"resources": {"requests": {}, "limits": {}}}],
    "tolerations": [dict.fromkeys(("key", "operator", "value", "effect"), str)],
}
_PODS: Mapping[str, Shape] = {
    "template": {"spec": _POD},
    "rayStartParams": {"*": str},
    "resources": {"*": str},
}
_DEFAULTS = {str(field): CRD_DEFAULTS[field] for field in FIELDS} | {HOSTS_KEY: 1}
_GROUP: Shape = {
    NAME_KEY: str,
    **dict.fromkeys(_DEFAULTS, int),
    "suspend": bool,
    "scaleStrategy": {"workersToDelete": [str]},
    **_PODS,
}
_SERVICE: Shape = {
    "metadata": {"name": str, "namespace": str, "labels": _METADATA, "annotations": _METADATA},
    "spec": {
        "rayClusterConfig": {
            "enableInTreeAutoscaling": bool,
            "headGroupSpec": _PODS,
            GROUPS_KEY: [_GROUP],
        },
        "serveConfigV2": str,
        "suspend": bool,
        "managedBy": str,
        "upgradeStrategy": {"type": str},
        "rayClusterDeletionDelaySeconds": int,
    },
}
_WANTED = {str: "text in quotes", int: "a whole number without quotes", bool: "true or false"}
_TYPES: dict[type, str] = {int: "a number", float: "a number", bool: "a boolean"}


class Applied:
    """A manifest converted to `raw`. With `errors`, the API server would refuse it.

    `raw` may then lack the values that are wrong.
    """

    def __init__(self, manifest: Manifest, *, pods: bool) -> None:
        self._manifest = manifest
        self._skipped = () if pods else _PODS
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        self.raw: dict[str, Any] = self._convert("", manifest.root, _SERVICE)

    def _convert(self, key: str, node: Node, shape: Shape) -> Any:  # noqa: ANN401 - JSON
        if shape is None and node.text is not None:
            return scalar(node)
        if node.is_mapping and (shape is None or isinstance(shape, dict)):
            return self._mapping(node, shape or {})
        if node.is_list and (shape is None or isinstance(shape, list)):
            items = (
                self._convert(key, each, shape[0] if shape else None) for each in node.children
            )
            return [item for item in items if item is not None]
        value = scalar(node)
        if node.text is not None and (value is None or shape is type(value)):
            if shape is int and re.fullmatch(r"[-+]?0[0-9]+|[0-9]+\.[0-9]{3}", node.text):
                self._add(self.warnings, node, f"kubectl reads {key} {node.text} as {value}")
            return value
        wanted = "a list" if isinstance(shape, list) else "a mapping"
        wanted = _WANTED[shape] if isinstance(shape, type) else wanted
        advice = typing_slip(node.text or "") or f"the API server takes only {wanted}"
        if node.is_mapping and node.children and node.children[0].is_mapping:
            advice = "it looks like a template that was not rendered"
        # Only a count is quoted: an annotation or a start parameter may be a secret.
        found = node.describe() if key in _DEFAULTS else _TYPES.get(type(value), node.kind)
        self._add(self.errors, node, f"{printable(shorten(key, 80))} is {found}; {advice}")
        return node.text if shape is str else None

    def _mapping(self, node: Node, shape: Mapping[str, Shape]) -> dict[str, Any]:
        found: dict[str, Any] = dict(_DEFAULTS) if shape is _GROUP else {}
        if shape is _GROUP:
            self._check_counts(node)
        for key, child in entries(node).items():
            if (key in self._skipped and key in shape) or (key == "status" and shape is _SERVICE):
                continue
            if shape and key not in shape and "*" not in shape:
                self._check_spelling(key, child, shape)
            value = self._convert(key, child, shape.get(key, shape.get("*")))
            if value is not None:
                found[key] = value
            elif shape is _METADATA:
                found[key] = ""
        return found

    def _check_spelling(self, key: str, value: Node, known: Iterable[str]) -> None:
        folded = fold(key).strip()
        for meant in (each for each in known if each.lower() == folded):
            cause = f"the API server drops or refuses {quote(key)}; write {meant}"
            self._add(self.warnings, value, cause)

    def _check_counts(self, group: Node) -> None:
        """Warns of a count that is empty or given twice, and so may not have the value intended."""
        seen: set[str] = set()
        for key, value in group.pairs():
            if (name := key.text or "") not in _DEFAULTS:
                continue
            if name in seen:
                self._add(self.warnings, key, f"{name} is given twice, and the last one counts")
            elif value.is_empty and not value.style:
                self._add(self.warnings, key, f"{name} is empty, so it is {_DEFAULTS[name]}")
            seen.add(name)

    def _add(self, to: list[Diagnostic], node: Node, cause: str) -> None:
        to.append(Diagnostic(self._manifest.line_of(node), cause))
