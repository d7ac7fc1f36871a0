"""Lists the objects that have certain names."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from reconciler.kube.api import Api
from reconciler.kube.resources import Json, Resource
from reconciler.model.snapshot import Key
from reconciler.observe.decode import decode_key

T = TypeVar("T")

FEW = 20  # are read one by one, so that what is read does not grow with their neighbours

# Each is a NAME or a NAMESPACE/NAME. None at all stands for every name.
Names = frozenset[str]


def are_few(names: Names) -> bool:
    return 0 < len(names) <= FEW


def bare(names: Names) -> list[str]:
    return sorted({name.rpartition("/")[2] for name in names})


def is_named(key: Key, names: Names) -> bool:
    return not names or key.name in names or str(key) in names


def list_named(  # noqa: PLR0913 - as `Api.list_all`
    api: Api,
    resource: Resource,
    namespace: str | None,
    names: Names,
    convert: Callable[[Json], T | None],
    *,
    selector: str | None = None,
) -> list[T]:
    """Lists the objects with these names, and returns what `convert` makes of them, except None."""

    def if_named(raw: Json) -> T | None:
        return convert(raw) if is_named(decode_key(raw), names) else None

    api, each_list = (replace(api, cached=False), bare(names)) if are_few(names) else (api, [""])
    lists = (api.list_all(resource, namespace, if_named, selector, name) for name in each_list)
    return [item for items in lists for item in items if item is not None]
