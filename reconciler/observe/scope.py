"""Where a command looks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from reconciler.model.snapshot import Key


@dataclass(frozen=True)
class Scope:
    namespaces: tuple[str | None, ...]  # None stands for all of them
    names: frozenset[str] = frozenset()  # NAME, which is in those namespaces, or NAMESPACE/NAME
    at_once: bool = False  # the names are looked for in lists of all namespaces

    @cached_property
    def places(self) -> dict[str | None, frozenset[str]]:
        """The namespaces to read, with the names that are wanted there. No name means all."""
        if self.at_once:
            return {None: self.names}
        bare = frozenset(name for name in self.names if "/" not in name)
        places = dict.fromkeys(self.namespaces, bare) if bare or not self.names else {}
        for namespace, _, name in (each.partition("/") for each in sorted(self.names - bare)):
            if name not in places.get(None, ()):
                places[namespace] = places.get(namespace, frozenset()) | {name}
        return places

    def names_key(self, key: Key) -> bool:
        return not self.names.isdisjoint(self._spellings(key))

    def absent(self, found: Iterable[Key]) -> frozenset[str]:
        """Picks the names that none of these services has."""
        return self.names.difference(*map(self._spellings, found if self.names else ()))

    def not_found(
        self, found: Iterable[Key], selector: str | None, causes: Mapping[Key, str] | None = None
    ) -> list[str]:
        """Gives a sentence for each absent name, and then its cause, if that is known."""
        known = {name: why for key, why in (causes or {}).items() for name in self._spellings(key)}
        sentences = []
        for given in sorted(self.absent(found)):
            namespace, _, name = given.rpartition("/")
            sentence = not_managed(name, [namespace] if namespace else self.namespaces, selector)
            sentences.append(f"{sentence} {known[given]}" if given in known else sentence)
        return sentences

    def _spellings(self, key: Key) -> list[str]:
        is_here = key.namespace in self.namespaces or None in self.namespaces
        return [str(key), key.name] if is_here else [str(key)]


def not_managed(name: str, namespaces: Iterable[str | None], selector: str | None) -> str:
    where = ", ".join(f"namespace {each}" if each else "any namespace" for each in namespaces)
    if selector is None:
        return (
            f"There is no RayService {name} in {where}, or it is being deleted; "
            "check the name and -n."
        )
    return (
        f"No RayService {name} in {where} matches {selector}, or it is being deleted; "
        "check the name, -n and its labels."
    )
