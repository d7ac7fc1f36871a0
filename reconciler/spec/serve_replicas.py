"""How many workers a `serveConfigV2` with fixed replicas can occupy."""

import math
from collections.abc import Iterator

from reconciler.spec.document import DocumentError, Node
from reconciler.spec.serve import engine_need, llm_configs, number_at, parse_serve_config
from reconciler.spec.values import descend


def most_workers_used(serve_config: str) -> float:
    """Counts a worker for each actor or bundle. Infinite unless every replica count is fixed."""
    try:
        root = parse_serve_config(serve_config)
    except DocumentError:
        return math.inf
    applications = descend(root, "applications").children if root else ()
    # An application that lists no deployment leaves their replicas to its code.
    places = [sum(list(_workers_per_deployment(each)) or [math.inf]) for each in applications]
    return sum(places or [math.inf])


def _workers_per_deployment(application: Node) -> Iterator[float]:
    for deployment in descend(application, "deployments").children:
        bundles = descend(deployment, "placement_group_bundles").children
        yield _fixed_replicas(deployment) * max(1, len(bundles))
    for model in llm_configs(application):
        gpus = math.ceil(engine_need(model).gpus)
        yield _fixed_replicas(descend(model, "deployment_config")) * gpus if gpus else math.inf


def _fixed_replicas(deployment: Node) -> float:
    return number_at(deployment, "num_replicas", default=math.inf)
