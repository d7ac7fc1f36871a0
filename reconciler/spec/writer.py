"""Writes a desired spec in its usual spelling."""

import json
from collections.abc import Iterable

import yaml

from reconciler.model.desired import DesiredGroup
from reconciler.model.snapshot import Key
from reconciler.rules.annotations import ENABLED
from reconciler.spec.configmap import SPEC_KEY
from reconciler.spec.reader import GROUPS_KEY, HOSTS_KEY, NAME_KEY


class _Quoted(str):
    """Text to write in quotes, since kubectl reads `y` or `1e3` as a boolean or a number."""


class _Block(str):
    pass


class _Dumper(yaml.SafeDumper):
    pass


_TEXT = "tag:yaml.org,2002:str"
_Dumper.add_representer(_Quoted, lambda dumper, text: dumper.represent_scalar(_TEXT, text, '"'))
_Dumper.add_representer(_Block, lambda dumper, text: dumper.represent_scalar(_TEXT, text, "|"))


def group_entry(group: DesiredGroup) -> dict[str, str | int]:
    counts = {field.value: count for field, count in group.counts.items()}
    hosts = {} if group.hosts is None else {HOSTS_KEY: group.hosts}
    return {NAME_KEY: group.name, **counts, **hosts}


def spec_text(groups: Iterable[DesiredGroup]) -> str:
    return yaml.safe_dump({GROUPS_KEY: [group_entry(group) for group in groups]}, sort_keys=False)


def spec_line(groups: Iterable[DesiredGroup]) -> str:
    """Writes the spec on one line, for a message."""
    return json.dumps({GROUPS_KEY: [group_entry(group) for group in groups]})


def configmap_manifest(key: Key, groups: Iterable[DesiredGroup]) -> str:
    """Writes the ConfigMap. Its quoted name comes last, so kubectl refuses one that is cut off."""
    manifest = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "data": {SPEC_KEY: _Block(spec_text(groups))},
        "metadata": {
            "labels": {ENABLED: _Quoted("true")},
            "namespace": _Quoted(key.namespace),
            "name": _Quoted(key.name),
        },
    }
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False)
