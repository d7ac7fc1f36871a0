"""How many workers a `serveConfigV2` with fixed replicas can occupy."""

import math
from collections.abc import Iterator

from reconciler.spec.document import DocumentError, Node
from reconciler.spec.serve import _ONE_MODEL, _at, _engine, _number, _parse


def most_workers_used(serve_config: str) -> float:
    """Counts a worker for each actor or bundle. Infinite unless every replica count is fixed."""
    try:
        root = _parse(serve_config)
    except DocumentError:
        return math.inf
    applications = _at(root, "applications").children if root else ()
    # An application that lists no deployment leaves their replicas to its code.
    places = [sum(list(_places(each)) or [math.inf]) for each in applications]
    return sum(places or [math.inf])


def _places(application: Node) -> Iterator[float]:
    for deployment in _at(application, "deployments").children:
        bundles = _at(deployment, "placement_group_bundles").children
        yield _fixed_replicas(deployment) * max(1, len(bundles))
    args = _at(application, "args")
    for model in (*_at(args, "llm_configs").children, *(_at(args, k) for k in _ONE_MODEL)):
        if not model.is_empty:
            gpus = math.ceil(_engine(model).gpus)
            yield _fixed_replicas(_at(model, "deployment_config")) * gpus if gpus else math.inf


def _fixed_replicas(deployment: Node) -> float:
    return _number(deployment, "num_replicas", default=math.inf)
