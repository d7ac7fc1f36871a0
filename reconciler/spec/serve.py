"""What Serve needs of its cluster, and why a `serveConfigV2` would be refused."""

import functools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from reconciler.model.desired import Diagnostic
from reconciler.model.layout import NO_COMPUTE, Compute
from reconciler.spec.document import DocumentError, Node, normalise, parse_documents
from reconciler.spec.values import descend

_STATES_A_NEED = re.compile(r"num_[cg]pus|placement_group_bundles|model_loading_config")
_ONE_MODEL = ("llm_config", "prefill_config", "decode_config")  # beside `llm_configs`
NO_SERVE_PORT = (
    'the head lists ports, and none is named "serve", so KubeRay sends the cluster no traffic; '
    "add {name: serve, containerPort: 8000} to the head's first container"
)


def lacks_serve_port(head_ports: Sequence[str], *, has_own_service: bool) -> bool:
    """Whether the head lists ports but none for Serve. With none, it gets KubeRay's defaults."""
    serves = any(name.partition("-")[0] == "serve" for name in head_ports)
    return bool(head_ports) and not (serves or has_own_service)


def refusals(serve_config: str) -> Iterator[Diagnostic]:
    """Yields the errors for which KubeRay or any Ray refuses the config. Ray checks much more."""
    try:
        root = parse_serve_config(serve_config)
    except DocumentError as error:
        yield error.diagnostic
        return
    if root is None:
        return
    applications = descend(root, "applications")
    if not applications.is_list:
        yield Diagnostic(applications.line or root.line, "Ray needs a list under applications")
        return
    names = set()
    for application in applications.children:
        name = descend(application, "name").text or "default"
        if descend(application, "import_path").is_empty:
            yield Diagnostic(application.line, "Ray needs an import_path for each application")
        elif name in names:
            yield Diagnostic(application.line, "Ray needs a different name for each application")
        names.add(name)


@functools.lru_cache(maxsize=64)  # a service is planned again after each step
def least_need(serve_config: str) -> Compute:
    """Returns the CPUs and GPUs that the config asks for. The code may ask for more."""
    try:
        root = _STATES_A_NEED.search(serve_config) and parse_serve_config(serve_config)
    except DocumentError:
        root = None
    if not root:
        return NO_COMPUTE
    capacity = number_at(root, "target_capacity", default=100)
    return _sum(
        _times(_at_capacity(replicas, capacity), each)
        for application in descend(root, "applications").children
        for replicas, each in (*_deployments(application), *_models(application))
    )


def parse_serve_config(serve_config: str) -> Node | None:
    """Parses the config's first document, which is the only one that KubeRay reads."""
    return next(parse_documents(normalise(serve_config)), None)


def _deployments(application: Node) -> Iterator[tuple[float, Compute]]:
    """Yields each deployment's number of replicas, and what one replica needs."""
    for deployment in descend(application, "deployments").children:
        options = descend(deployment, "ray_actor_options")
        actor = Compute(number_at(options, "num_cpus"), number_at(options, "num_gpus"))
        bundles = descend(deployment, "placement_group_bundles").children  # they hold the actor
        yield _replicas(deployment, 0), _sum(map(_bundle, bundles)) if bundles else actor


def _models(application: Node) -> Iterator[tuple[float, Compute]]:
    """Yields each Serve LLM model's replicas and need, unless it is given as a file's path."""
    for model in llm_configs(application):
        if descend(model, "model_loading_config").is_mapping:
            yield _replicas(descend(model, "deployment_config"), 1), engine_need(model)


def llm_configs(application: Node) -> list[Node]:
    """Lists the application's Serve LLM models, each as a mapping or as a file's path."""
    args = descend(application, "args")
    given = (*descend(args, "llm_configs").children, *(descend(args, key) for key in _ONE_MODEL))
    return [model for model in given if not model.is_empty]


def engine_need(model: Node) -> Compute:
    placement, engine = descend(model, "placement_group_config"), descend(model, "engine_kwargs")
    if bundles := descend(placement, "bundles").children:
        return _sum(map(_bundle, bundles))
    devices = math.prod(
        number_at(engine, f"{kind}_parallel_size", default=1) for kind in ("tensor", "pipeline")
    )
    for given in (descend(placement, "bundle_per_worker"), descend(model, "resources_per_bundle")):
        if given.is_mapping:
            return _times(devices, _bundle(given))
    kind = descend(model, "accelerator_config", "kind").text or "gpu"
    is_tpu = (descend(model, "accelerator_type").text or "").startswith("TPU")
    on_cpus = (descend(model, "use_cpu").text or "").lower() == "true"
    return Compute(gpus=devices if kind == "gpu" and not (is_tpu or on_cpus) else 0)


def _replicas(deployment: Node, default: float) -> float:
    least = number_at(deployment, "autoscaling_config", "min_replicas", default=default)
    return number_at(deployment, "num_replicas", default=least)


def _at_capacity(replicas: float, percent: float) -> float:
    """Scales replicas by `target_capacity`. Serve rounds half up, and never down to zero."""
    return max(1, (replicas * percent + 50) // 100) if replicas and percent else 0


def _bundle(bundle: Node) -> Compute:
    return Compute(number_at(bundle, "CPU"), number_at(bundle, "GPU"))


def _times(count: float, each: Compute) -> Compute:
    return Compute(count * each.cpus, count * each.gpus)


def _sum(parts: Iterable[Compute]) -> Compute:
    return Compute(*map(sum, zip(NO_COMPUTE, *parts, strict=True)))


def number_at(node: Node, *path: str, default: float = 0) -> float:
    try:
        number = float(descend(node, *path).text or "")
    except ValueError:  # such as `auto`
        return default
    return number if 0 <= number < 2**31 else default
