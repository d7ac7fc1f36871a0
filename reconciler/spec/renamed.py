"""Recognises a ConfigMap that Kustomize has renamed, while its RayService kept the old name."""

import re
from collections.abc import Iterable, Sequence

from reconciler.model.snapshot import Service
from reconciler.spec.annotations import CONFIGMAP

_HASH = re.compile(r"-[24-9bcdfghkmt]{10}$")  # Kustomize spells it without vowels, 0, 1 and 3
_MOST_NAMED = 3
_NAME_REFERENCE = (
    "nameReference: [{kind: ConfigMap, fieldSpecs: "
    r"[{kind: RayService, path: metadata/annotations/raydrift.io\/configmap}]}]"
)


def is_generated(name: str) -> bool:
    return _HASH.search(name) is not None


def renamings(service: Service, names: Iterable[str]) -> list[str]:
    """Those of `names` that may be its ConfigMap. A merely similar one is another service's."""
    wanted = service.settings.configmap
    by_default = wanted == f"{service.key.name}-workers"
    # A suffix goes on both names: llm-v2 looks for llm-v2-workers, and there is llm-workers-v2.
    words = service.key.name.split("-")
    suffixed = {"-".join([*words[:n], "workers", *words[n:]]) for n in range(1, len(words))}

    def matches(name: str) -> bool:
        stem = _HASH.sub("", name)
        if by_default:
            return stem == wanted or stem in suffixed
        return stem != name and f"-{wanted}-" in f"-{stem}-"

    return sorted({name for name in names if name != wanted and matches(name)})


def renaming_advice(found: Sequence[str]) -> str:
    return (
        f"there is {', '.join(found[:_MOST_NAMED])}, which Kustomize may have renamed. Give the "
        f"RayService the annotation {CONFIGMAP}, with the ConfigMap's name as you wrote it, and "
        f"list under `configurations` in kustomization.yaml a file with `{_NAME_REFERENCE}`"
    )
