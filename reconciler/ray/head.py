"""Runs the probe in a cluster's head pod."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources

from reconciler.base.errors import RaydriftError, explain
from reconciler.kube.api import Api
from reconciler.kube.execute import execute
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import PODS, Json
from reconciler.model.ray import Drain, RayState, Unreachable
from reconciler.model.snapshot import Cluster, Key
from reconciler.ray.decode import decode_ray_state
from reconciler.rules.workers import CLUSTER_LABEL, HEAD_PODS

_SHARE_OF_TIME, _MOST_SECONDS = 1 / 3, 30
_NEEDS = "`graceful` needs `list` on pods, and `get` and `create` on pods/exec"
# The program and its arguments travel in a URL, and many proxies refuse one above 8 kB.
DRAINS_IN_ONE_EXEC, _ID_DIGITS = 10, 12


@functools.cache
def probe_command() -> tuple[str, ...]:
    folder = resources.files(__package__)
    texts = (
        folder.joinpath(name).read_text("utf-8").replace("    ", " ")  # as counts-only.yaml does
        for name in ("launch.sh", "probe.py")
    )
    return "/bin/bash", "-c", *texts  # KubeRay starts Ray with that shell, so the image has it


def ask_ray(api: Api, cluster: Cluster, drains: Sequence[Drain] = ()) -> RayState | Unreachable:
    """Asks Ray to begin these drains, if any, and returns its state afterwards."""
    selector = f"{HEAD_PODS},{CLUSTER_LABEL}={cluster.name}"
    orders = [f"{'idle' if d.idle else 'busy'}:{d.node[:_ID_DIGITS]}" for d in drains]
    try:
        heads = list(filter(None, api.list_all(PODS, cluster.key.namespace, _head, selector)))
        if len(heads) != 1:
            return Unreachable(f"{len(heads)} head pods are running, not 1.")
        name, serves = heads[0]
        head, container = Key(cluster.key.namespace, name), cluster.layout.head_container
        for first in range(0, max(1, len(orders)), DRAINS_IN_ONE_EXEC):
            seconds = min(api.deadline.length * _SHARE_OF_TIME, _MOST_SECONDS, api.deadline.check())
            arguments = [str(math.ceil(seconds)), *orders[first : first + DRAINS_IN_ONE_EXEC]]
            asked = api.now()
            output = execute(api, head, container, [*probe_command(), *arguments], seconds)
        return replace(decode_ray_state(output, head_serves=serves), asked=asked)
    except RaydriftError as error:
        if isinstance(error, RefusedError) and "cannot " in error.detail and error.status == 403:
            advice = "The chart grants them, unless its scaleDown names another mode."
            return Unreachable(f"{_NEEDS}. {advice}", forbidden=True)
        return Unreachable(explain(error))


def _head(pod: Json) -> tuple[str, bool] | None:
    """Returns a running head pod's name, and whether it gets Serve's requests."""
    meta = pod["metadata"]
    if pod.get("status", {}).get("phase") != "Running" or "deletionTimestamp" in meta:
        return None
    serves = meta["labels"].get("ray.io/serve") == "true"
    return meta["name"], serves
