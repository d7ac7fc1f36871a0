"""Where a command looks."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Scope:
    namespaces: tuple[str | None, ...]  # None stands for all of them
    names: frozenset[str] = frozenset()


def not_managed(name: str, namespaces: Iterable[str | None], selector: str | None) -> str:
    where = ", ".join(f"namespace {each}" if each else "any namespace" for each in namespaces)
    if selector is None:
        return f"There is no RayService {name} in {where}; check the name and -n."
    return f"No RayService {name} in {where} matches {selector}; check the name, -n and its labels."
