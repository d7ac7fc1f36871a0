"""A live RayService after its manifest is applied.

An apply removes the keys that an earlier apply set. It keeps the rest, such as a pause.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reconciler.kube.resources import Json
from reconciler.observe.kuberay.schema import stored
from reconciler.rules.base import dig

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# They write parts of a service's spec, but do not apply its manifest.
_BY_HAND = ("kubectl-edit", "kubectl-patch")
_OPERATOR = ("kuberay-operator", "manager")
_CONFIG = ("f:spec", "f:rayClusterConfig")


@dataclass(frozen=True, slots=True)
class Application:
    """A RayService before and after its manifest is applied. Each part is a whole RayService."""

    live: Json
    result: Json
    # The result if nothing was kept, where no record shows what the last manifest had.
    bare_result: Json | None
    # The last manifest, if it is on record and nobody has edited the cluster config since.
    last_manifest: Json | None
    has_defaults: bool  # False if the CRD's schema could not be read

    @classmethod
    def of(cls, manifest: Json, live: Json, schema: Json | None) -> "Application":
        history = _History.of(live)

        def merged(*path: str) -> Json:
            return _merged(dig(live, *path) or {}, dig(manifest, *path) or {}, history.at(*path))

        def with_spec(service: Json, spec: Json | None) -> Json:
            return service | {"spec": stored(spec or {}, schema or {})}

        meta = live["metadata"] | {
            key: merged("metadata", key) for key in ("labels", "annotations")
        }
        result = with_spec(live | {"metadata": meta}, merged("spec"))
        last = history.last_applied
        on_record = last or history.server_side
        unedited = last and not history.edited
        return cls(
            live=live,
            result=result,
            bare_result=None if on_record else with_spec(result, manifest.get("spec")),
            last_manifest=with_spec(last, last.get("spec")) if unedited else None,
            has_defaults=schema is not None,
        )

    def changes(self, key: str) -> bool:
        return bool(dig(self.live, "spec", key) != dig(self.result, "spec", key))


@dataclass(frozen=True, slots=True)
class _History:
    """Who wrote what, as trees of keys."""

    last_applied: Json
    appliers: list[Json]
    others: list[Json]
    server_side: bool = False
    edited: bool = False

    @classmethod
    def of(cls, live: Json) -> "_History":
        last = None
        with suppress(ValueError, RecursionError):
            last = json.loads(dig(live, "metadata", "annotations", _LAST_APPLIED) or "")
        entries = live["metadata"].get("managedFields") or []
        writers = [each for each in entries if dig(each, "fieldsV1", *_CONFIG) is not None]
        appliers = [each for each in writers if each.get("manager") not in (*_BY_HAND, *_OPERATOR)]
        server_side = any(each.get("operation") == "Apply" for each in appliers)
        if not server_side:
            # The operator owns what it spelled anew, but only a server-side apply cares.
            appliers += (each for each in writers if each.get("manager") in _OPERATOR)
        return cls(
            last if isinstance(last, dict) and not server_side else {},
            [each["fieldsV1"] for each in appliers],
            [each.get("fieldsV1") or {} for each in entries if each not in appliers],
            server_side,
            any(each.get("manager") in _BY_HAND for each in writers),
        )

    def at(self, *path: str) -> "_History":
        def inside(trees: list[Json]) -> list[Json]:
            found = (dig(tree, *(f"f:{key}" for key in path)) for tree in trees)
            return [each for each in found if each is not None]

        last = dig(self.last_applied, *path)
        last = last if isinstance(last, dict) else {}
        return _History(last, inside(self.appliers), inside(self.others), self.server_side)

    def items(self) -> list[tuple[Json, "_History"]]:
        """Gives the key and the history of each item, if an apply merges this list by key."""
        trees = (*self.appliers, *self.others) if self.server_side else ()
        names = dict.fromkeys(name for tree in trees for name in tree if name.startswith("k:"))

        def of_item(name: str) -> _History:
            appliers = [tree[name] for tree in self.appliers if name in tree]
            others = [tree[name] for tree in self.others if name in tree]
            return _History({}, appliers, others, server_side=True)

        return [(json.loads(name.removeprefix("k:")), of_item(name)) for name in names]

    def was_applied(self, key: str) -> bool:
        # A map that is owned as a whole, such as a `nodeSelector`, lists no keys.
        is_whole = {} in self.appliers and not self.others
        return is_whole or key in self.last_applied or any(f"f:{key}" in t for t in self.appliers)


def _merged(live: Json, given: Json, history: _History) -> Json:
    kept = {key: value for key, value in live.items() if not history.was_applied(key)}
    return kept | {
        key: _merged_value(live.get(key), value, history.at(key)) for key, value in given.items()
    }


def _merged_value(live: Any, given: Any, history: _History) -> Any:  # noqa: ANN401 - JSON
    if isinstance(given, dict) and isinstance(live, dict):
        return _merged(live, given, history)
    if isinstance(given, list) and isinstance(live, list) and (items := history.items()):
        return _merged_by_key(live, given, items)
    return given


def _merged_by_key(
    live: list[Any], given: list[Any], items: list[tuple[Json, _History]]
) -> list[Any]:
    """Merges a list by key. An item that was added some other way stays behind its neighbour."""
    result, place = list(given), 0
    for old in live:
        if (found := next((each for each in items if _has_key(old, each[0])), None)) is None:
            continue
        key, history = found
        position = next((n for n, new in enumerate(result) if _has_key(new, key)), None)
        if position is not None:
            result[position] = _merged(old, result[position], history)
            place = position + 1
        elif not history.appliers:
            result.insert(place, old)
            place += 1
    return result


def _has_key(item: object, key: Json) -> bool:
    """A manifest may leave a part of the key to its default, such as a port's protocol."""
    return isinstance(item, dict) and all(item.get(part, key[part]) == key[part] for part in key)
