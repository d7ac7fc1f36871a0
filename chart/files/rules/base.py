"""What the rules need in order to read API objects and keep what they find."""

from __future__ import annotations

import sys
from typing import Any

Json = dict[str, Any]

# For `dataclass`. Slots keep a large fleet small, but Python 3.9 lacks the option.
SLOTS = {"slots": True} if sys.version_info[:2] != (3, 9) else {}


def dig(value: Any, *path: str) -> Any:  # noqa: ANN401 - JSON
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def condition(status: Json, kind: str) -> Json:
    return next((each for each in status.get("conditions") or () if each.get("type") == kind), {})
