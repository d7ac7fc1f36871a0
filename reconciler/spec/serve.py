"""What a `serveConfigV2` needs of its cluster."""

import math

from reconciler.model.layout import Compute
from reconciler.spec.document import DocumentError, Node, normalise, parse_documents
from reconciler.spec.manifests import descend


def least_need(serve_config: str) -> Compute:
    """Only what is written here counts: the application's code may set the rest."""
    try:
        root = next(parse_documents(normalise(serve_config)), Node(line=0))
    except DocumentError:
        return Compute()
    cpus = gpus = 0.0
    for application in descend(root, "applications").children:
        for deployment in descend(application, "deployments").children:
            replicas = _number(deployment, "num_replicas") or _number(
                deployment, "autoscaling_config", "min_replicas"
            )
            cpus += replicas * _number(deployment, "ray_actor_options", "num_cpus")
            gpus += replicas * _number(deployment, "ray_actor_options", "num_gpus")
    return Compute(cpus, gpus)


def _number(node: Node, *path: str) -> float:
    try:
        number = float(descend(node, *path).text or 0)
    except ValueError:  # such as `auto`
        return 0
    return number if math.isfinite(number) else 0
