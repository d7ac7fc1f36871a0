"""What the installed CRD drops from a RayService's spec, and what it fills in.

That is not always what the operator's own CRD would, because Helm does not upgrade CRDs.
"""

from typing import Any

import msgspec

from reconciler.base.errors import OutOfTimeError, RaydriftError
from reconciler.kube.api import Api
from reconciler.kube.resources import Json
from reconciler.net.http import Request
from reconciler.rules.base import dig

# Unlike the CRD itself, this is open to every account that is logged in.
_OPENAPI = Request("GET", "/openapi/v3/apis/ray.io/v1", {"Accept": "application/json"})
_SERVICE = "io.ray.v1.RayService"


class _Components(msgspec.Struct):
    schemas: dict[str, msgspec.Raw]  # the other kinds are as large, and need not be parsed


class _Document(msgspec.Struct):
    components: _Components


def read_schema(api: Api) -> Json | None:
    """Fetches the schema of a RayService's `spec`. None if the server does not give it."""
    try:
        with api.transport.open(_OPENAPI, api.deadline) as reply:
            schemas = msgspec.json.decode(reply.read(), type=_Document).components.schemas
        found: Json | None = dig(msgspec.json.decode(schemas[_SERVICE]), "properties", "spec")
    except OutOfTimeError:
        raise
    except (RaydriftError, msgspec.DecodeError, KeyError):
        return None
    return found


def stored(value: Any, schema: Json) -> Any:  # noqa: ANN401 - JSON
    """Returns the value as the API server would store it under this schema."""
    if isinstance(value, list) and "items" in schema:
        return [stored(each, schema["items"]) for each in value]
    if not (isinstance(value, dict) and schema.get("type") == "object"):
        return value
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    keeps_others = others or schema.get("x-kubernetes-preserve-unknown-fields")
    defaults = {key: each["default"] for key, each in known.items() if "default" in each}
    return {
        key: stored(each, known.get(key) or (others if isinstance(others, dict) else {}))
        for key, each in (defaults | value).items()
        if key in known or keeps_others
    }
