"""Where two JSON values differ."""

from collections.abc import Iterator
from typing import Any


def differing_paths(live: Any, given: Any, path: str = "") -> Iterator[str]:  # noqa: ANN401 - JSON
    if isinstance(live, dict) and isinstance(given, dict):
        for key in live | given:
            # A server-side apply that empties a map, such as `rayStartParams`, leaves none.
            if not (key in live and live[key] is None and given.get(key) == {}):
                inner = f"{path}.{key}" if path else key
                yield from differing_paths(live.get(key), given.get(key), inner)
    elif isinstance(live, list) and isinstance(given, list) and len(live) == len(given):
        for position, (old, new) in enumerate(zip(live, given, strict=True)):
            yield from differing_paths(old, new, f"{path}[{position}]")
    elif live != given:
        yield path
