"""Pairs the RayServices in some files with the ConfigMaps that they would use.

Staging and production often use the same names, each in a file or folder of its own. So a service
gets the nearest ConfigMaps of the right name: in its file, in its folder, or below a folder above.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from reconciler.spec.inventory import FileConfigMap, FileService

ANY_NAMESPACE = "*"
_MOST_PARTNERS = 10


@dataclass(slots=True)
class Tie:
    """ConfigMaps of one name, and the services to which they are all equally near."""

    configmaps: list[FileConfigMap] = field(default_factory=list)
    services: list[FileService] = field(default_factory=list)

    @property
    def is_crowded(self) -> bool:
        """Whether there are so many of both that `pairs` leaves some out."""
        return self._share < len(self.configmaps)

    def pairs(self) -> Iterator[tuple[FileService, FileConfigMap]]:
        """Pairs each service with each ConfigMap, or if too many, with those nearest in order."""
        total = len(self.configmaps)
        for position, service in enumerate(self.services):
            first = position * total // len(self.services)
            for index in range(first, first + min(self._share, total)):
                yield service, self.configmaps[index % total]

    @property
    def _share(self) -> int:
        return _MOST_PARTNERS * math.ceil(len(self.configmaps) / len(self.services))


def ties(wanted: Mapping[FileService, str], configmaps: Iterable[FileConfigMap]) -> list[Tie]:
    """Groups services with their nearest ConfigMaps. `wanted` has each one's ConfigMap name."""
    places, names = functools.cache(_places), set(wanted.values())
    index: dict[tuple[str, str | None, str], Tie] = defaultdict(Tie)
    for configmap in (each for each in configmaps if each.name in names):
        for place in places(configmap.file):
            for namespace in {configmap.namespace, ANY_NAMESPACE}:
                index[configmap.name, namespace, place].configmaps.append(configmap)
    for service, name in wanted.items():
        for place in places(service.file):
            keys = [(name, namespace, place) for namespace in namespaces_for(service)]
            if nearest := [index[key] for key in keys if key in index]:
                for tie in nearest:
                    tie.services.append(service)
                break
    return [tie for tie in index.values() if tie.services]


def namespaces_for(service: FileService) -> tuple[str | None, ...]:
    """Lists the namespaces that the service's ConfigMap may state: any, if the service has none."""
    return (service.namespace, None) if service.namespace else (ANY_NAMESPACE,)


def _places(file: str) -> list[str]:
    """Where a file is, from the narrowest place to the widest."""
    folders = PurePath(file).parts[:-1]
    above = ("/".join(folders[:depth]) for depth in range(len(folders), -1, -1))
    return [f"file {file}", f"in {'/'.join(folders)}", *(f"below {each}" for each in above)]
