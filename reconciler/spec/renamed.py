"""Recognises a ConfigMap that Kustomize has renamed, while its RayService kept the old name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from reconciler.model.snapshot import Service
from reconciler.rules.annotations import CONFIGMAP

_HASH = re.compile(r"-[24-9bcdfghkmt]{10}$")  # Kustomize spells it without vowels, 0, 1 and 3
_LONGEST_NAME = 253
MOST_NAMED = 3
_NAME_REFERENCE = (
    "nameReference: [{kind: ConfigMap, fieldSpecs: "
    r"[{kind: RayService, path: metadata/annotations/raydrift.io\/configmap}]}]"
)


def is_generated(name: str) -> bool:
    return _HASH.search(name) is not None


class ConfigMapNames:
    """An index of ConfigMap names, so that a search for one service reads only a few of them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._generated_by_word: dict[str, list[str]] = defaultdict(list)
        self._found: dict[tuple[str, bool], list[str]] = {}
        self._names = set(names)
        for name in self._names:
            stem = _HASH.sub("", name)
            self._by_stem[stem].append(name)
            for word in set(stem.split("-")) if stem != name else ():
                self._generated_by_word[word].append(name)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def renamings(self, service: Service) -> list[str]:
        """Returns the names that Kustomize may have given the service's ConfigMap, sorted."""
        wanted = service.settings.configmap
        by_default = wanted == f"{service.key.name}-workers"
        if (wanted, by_default) not in self._found:
            names = (
                self._suffixed(service.key.name)
                if by_default
                else self._generated_containing(wanted)
            )
            self._found[wanted, by_default] = sorted(names - {wanted})
        return self._found[wanted, by_default]

    def _suffixed(self, service: str) -> set[str]:
        """Finds names with a suffix added: llm-v2 wants llm-v2-workers, but has llm-workers-v2."""
        words = service[:_LONGEST_NAME].split("-")
        stems = ("-".join([*words[:n], "workers", *words[n:]]) for n in range(1, len(words) + 1))
        return {name for stem in stems for name in self._by_stem.get(stem, ())}

    def _generated_containing(self, wanted: str) -> set[str]:
        """Finds the generated names that contain `wanted`, with any prefix and suffix."""
        fewest = min((self._generated_by_word.get(w, []) for w in wanted.split("-")), key=len)
        return {name for name in fewest if f"-{wanted}-" in f"-{_HASH.sub('', name)}-"}


def renaming_advice(found: Sequence[str]) -> str:
    return (
        f"there is {', '.join(found[:MOST_NAMED])}, which Kustomize may have renamed. Give the "
        f"RayService the annotation {CONFIGMAP}, with the ConfigMap's name as you wrote it, and "
        f"list under `configurations` in kustomization.yaml a file with `{_NAME_REFERENCE}`"
    )
