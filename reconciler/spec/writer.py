"""Writes a desired spec in its usual spelling."""

import json
import re
import textwrap
from collections.abc import Iterable

import yaml

from reconciler.model.desired import DesiredGroup
from reconciler.model.snapshot import Key
from reconciler.spec.annotations import ENABLED
from reconciler.spec.configmap import SPEC_KEY
from reconciler.spec.reader import GROUPS_KEY, HOSTS_KEY, NAME_KEY


def group_entry(group: DesiredGroup) -> dict[str, str | int]:
    counts = {field.value: count for field, count in group.counts.items()}
    hosts = {} if group.hosts is None else {HOSTS_KEY: group.hosts}
    return {NAME_KEY: group.name, **counts, **hosts}


def configmap_manifest(key: Key, groups: Iterable[DesiredGroup]) -> str:
    spec = yaml.safe_dump({GROUPS_KEY: [group_entry(group) for group in groups]}, sort_keys=False)
    return (
        "apiVersion: v1\n"
        "kind: ConfigMap\n"
        "metadata:\n"
        f"  name: {_text(key.name)}\n"
        f"  namespace: {_text(key.namespace)}\n"
        "  labels:\n"
        f'    {ENABLED}: "true"\n'
        "data:\n"
        f"  {SPEC_KEY}: |\n"
        f"{textwrap.indent(spec, '    ')}"
    )


def _text(name: str) -> str:
    """Quoted unless plainly a word: kubectl reads more as numbers and booleans than PyYAML does."""
    return name if re.fullmatch(r"[a-z][-a-z0-9.]{5,}", name) else json.dumps(name)
