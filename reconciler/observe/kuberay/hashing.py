"""The hash by which KubeRay decides whether a service needs a new cluster."""

import base64
import hashlib

from reconciler.base.go_json import as_go_writes
from reconciler.kube.resources import Json
from reconciler.observe.kuberay.structs import Structs

HASH_ANNOTATION = "ray.io/hash-without-replicas-and-workers-to-delete"
GROUPS = "workerGroupSpecs"

_POD = ("template", "spec")
# What the operator clears before it hashes, with the release that began to.
_CLEARED_AT_THE_TOP = {("upgradeStrategy",): (1, 6), ("suspend",): (1, 7)}
_CLEARED_IN_A_GROUP = {
    ("replicas",): (1, 0),
    ("scaleStrategy", "workersToDelete"): (1, 0),
    ("minReplicas",): (1, 2),
    ("maxReplicas",): (1, 2),
    (*_POD, "tolerations"): (1, 5, 2),
    (*_POD, "schedulingGates"): (1, 5, 2),
    ("scaleStrategy", "scaleGate"): (1, 8),
}


def hashed(config: Json, structs: Structs) -> Json:
    """What the operator hashes of this `rayClusterConfig`."""
    # Defaults first, so that they do not fill in what is cleared.
    config = structs.write(config)
    groups = [config["headGroupSpec"], *config.get(GROUPS, ())]
    for parts, cleared in (([config], _CLEARED_AT_THE_TOP), (groups, _CLEARED_IN_A_GROUP)):
        for path in (path for path, since in cleared.items() if structs.version >= since):
            for part in parts:
                _clear(part, path)
    return Structs(structs.version, only_known=structs.only_known).write(config)


def digest(what_is_hashed: Json) -> str:
    data = as_go_writes(what_is_hashed)
    return base64.b32hexencode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()


def _clear(part: object, path: tuple[str, ...]) -> None:
    if isinstance(part, dict) and len(path) == 1:
        part.pop(path[0], None)
    elif isinstance(part, dict):
        _clear(part.get(path[0]), path[1:])
