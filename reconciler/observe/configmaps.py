"""Reads what a ConfigMap holds, for `adopt` to judge whether it may be replaced."""

from reconciler.kube.api import Api
from reconciler.kube.resources import CONFIGMAPS, Json
from reconciler.model.configmap import Contents
from reconciler.model.snapshot import Key
from reconciler.observe.decode import decode_configmap


def read_contents(api: Api, key: Key) -> Contents | None:
    """Reads a ConfigMap, or returns None. It uses `list`, since `adopt` may not have `get`."""
    return next(iter(api.list_all(CONFIGMAPS, key.namespace, _contents, name=key.name)), None)


def _contents(raw: Json) -> Contents:
    meta = raw["metadata"]
    return Contents(
        keys=tuple(raw.get("data") or ()),
        binary_keys=tuple(raw.get("binaryData") or ()),
        labels=tuple(meta.get("labels") or ()),
        annotations=tuple(meta.get("annotations") or ()),
        finalizers=tuple(meta.get("finalizers") or ()),
        owners=tuple(f"{o['kind']}/{o['name']}" for o in meta.get("ownerReferences") or ()),
        immutable=bool(raw.get("immutable")),
        has_valid_spec=not decode_configmap(raw).errors,
    )
