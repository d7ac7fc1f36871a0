"""A cluster config as the operator writes it, after reading it into its Go structs.

`types.json` has those structs, and for each release only the ones that changed. A struct is its
fields in order, each as `key:type`, with `!` after a key that is written even when it is empty,
and `=` before the CRD's default. In a type, `*` is a pointer, `[]` a list and `{}` a map.
`tests/lab/go_types.py` writes that file.
"""

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

from reconciler.kube.resources import Json
from reconciler.observe.kuberay.quantity import printed

Version = tuple[int, ...]

NEWER_THAN_ALL: Version = (10_000, 0, 0)
_ROOT = "RayClusterSpec"
_ZEROS = {"string": "", "int": 0, "intstr": 0, "bool": False, "quantity": "0"}
_FIELD = re.compile(r"([^ :!]+)(!?):([^ =]+)(?:=(\S+))?")


class _Field(NamedTuple):
    always_written: bool
    type: str
    default: Any


def version_of(text: str | None) -> Version:
    """Parses the KubeRay version in a cluster's annotation, which KubeRay writes from 1.2."""
    if text is None:
        return (1, 1, 1)
    match = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})\.([0-9]{1,4})", text)
    return tuple(map(int, match.groups())) if match else NEWER_THAN_ALL  # `nightly`


def round_trip(config: Json) -> Json:
    """Normalises a `rayClusterConfig`, so that a manifest's and the live one can be compared."""
    structs = Structs(NEWER_THAN_ALL, with_defaults=True)
    return structs.write(structs.write(config))  # an empty value is dropped, and then defaulted


@dataclass(frozen=True, slots=True)
class Structs:
    """The Go structs of one KubeRay release. One newer than all known keeps unknown fields."""

    version: Version
    with_defaults: bool = False  # for a config that has not been through the API server
    only_known: bool = False

    def write(self, config: Json) -> Json:
        """Returns the config as the operator would write it, with its keys in Go's order."""
        written: Json = self._write(config, _ROOT)
        return written

    def _write(self, value: Any, kind: str) -> Any:  # noqa: ANN401 - JSON
        """Writes a value as a Go type. A wrong type stays, since the API server refuses it."""
        if kind[0] == "*":
            return None if value is None else self._write(value, kind[1:])
        if kind[0] == "[" and isinstance(value, list):
            return [self._write(each, kind[2:]) for each in value]
        if kind[0] == "{" and isinstance(value, dict):
            return {key: self._write(value[key], kind[2:]) for key in sorted(value)}
        if kind[0].isupper() and isinstance(value, dict | None):
            return self._struct(value, _structs(self.version)[kind])
        if value is None:
            return _ZEROS.get(kind)
        return printed(str(value)) if kind == "quantity" else value

    def _struct(self, given: Json | None, fields: Mapping[str, _Field]) -> Json:
        written = {}
        for key, field in fields.items():
            value = given.get(key) if given else None
            if value is None and self.with_defaults and given is not None:
                value = field.default
            is_empty = value is None if field.type[0] == "*" else not value
            if field.always_written or field.type[0].isupper() or not is_empty:
                written[key] = self._write(value, field.type)
        if given and not self.only_known and self.version > _newest():
            written |= {key: value for key, value in given.items() if key not in fields}
        return written


@functools.cache
def _releases() -> dict[Version, dict[str, str]]:
    table = json.loads(files(__package__).joinpath("types.json").read_bytes())
    return {version_of(release): changed for release, changed in table.items()}


@functools.lru_cache(maxsize=16)
def _structs(version: Version) -> dict[str, dict[str, _Field]]:
    """Returns a release's structs. An unlisted release is like the first of its minor version."""
    first = next((each for each in _releases() if each[:2] >= version[:2]), version)
    texts: dict[str, str] = {}
    for release, changed in _releases().items():
        if release <= max(version, first):
            texts |= changed
    return {
        name: {
            key: _Field(bool(always), kind, json.loads(default or "null"))
            for key, always, kind, default in _FIELD.findall(text)
        }
        for name, text in texts.items()
    }


@functools.cache
def _newest() -> Version:
    return max(_releases())
