"""Finds the desired spec inside a ConfigMap."""

import base64
from collections.abc import Collection, Mapping, Sequence

from reconciler.base.text import quote
from reconciler.model.desired import Diagnostic, Spec
from reconciler.spec.document import decode
from reconciler.spec.reader import read_spec
from reconciler.spec.renamed import renaming_advice

SPEC_KEY = "workers.yaml"


def spec_key(keys: Collection[str]) -> str | None:
    if SPEC_KEY in keys:
        return SPEC_KEY
    return next(iter(keys)) if len(keys) == 1 else None


def read_configmap(name: str, data: Mapping[str, str], binary_data: Mapping[str, str]) -> Spec:
    """Reads the spec in a ConfigMap's `data` or `binaryData`.

    kubectl puts a file that is not UTF-8, such as PowerShell's UTF-16, under binaryData.
    """
    keys = [*data, *binary_data]
    key = spec_key(keys)
    if key is None:
        found = f"its keys are {', '.join(map(quote, keys[:5]))}" if keys else "it is empty"
        return _unreadable(name, f"it has no key {SPEC_KEY}; {found}")
    try:
        text = data[key] if key in data else decode(base64.b64decode(binary_data[key]))
    except ValueError:
        return _unreadable(name, f"binaryData {quote(key)} is not base64")
    return read_spec(text, f"ConfigMap {name}, key {key}")


def missing_configmap(name: str, renamed: Sequence[str] = ()) -> Spec:
    """Returns the invalid spec of a missing ConfigMap. `renamed` are names that it may have now."""
    advice = renaming_advice(renamed) if renamed else "`raydrift adopt` prints one to start from"
    return _unreadable(name, f"it does not exist; {advice}")


def _unreadable(name: str, cause: str) -> Spec:
    return Spec(f"ConfigMap {name}", errors=(Diagnostic(None, cause),))
