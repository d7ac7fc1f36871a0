"""How many workers a `serveConfigV2` with fixed replicas can occupy."""

import math
from collections.abc import Iterator

from reconciler.spec.document import DocumentError, Node
from reconciler.spec.serve import ONE_MODEL, engine_need, node_at, number_at, parse_serve_config


def most_workers_used(serve_config: str) -> float:
    """Counts a worker for each actor or bundle. Infinite unless every replica count is fixed."""
    try:
        root = parse_serve_config(serve_config)
    except DocumentError:
        return math.inf
    applications = node_at(root, "applications").children if root else ()
    # An application that lists no deployment leaves their replicas to its code.
    places = [sum(list(_workers_per_deployment(each)) or [math.inf]) for each in applications]
    return sum(places or [math.inf])


def _workers_per_deployment(application: Node) -> Iterator[float]:
    for deployment in node_at(application, "deployments").children:
        bundles = node_at(deployment, "placement_group_bundles").children
        yield _fixed_replicas(deployment) * max(1, len(bundles))
    args = node_at(application, "args")
    for model in (*node_at(args, "llm_configs").children, *(node_at(args, k) for k in ONE_MODEL)):
        if not model.is_empty:
            gpus = math.ceil(engine_need(model).gpus)
            yield _fixed_replicas(node_at(model, "deployment_config")) * gpus if gpus else math.inf


def _fixed_replicas(deployment: Node) -> float:
    return number_at(deployment, "num_replicas", default=math.inf)
