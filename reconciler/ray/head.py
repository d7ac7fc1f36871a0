"""Runs the probes in a cluster's head pod."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import resources

import msgspec

from reconciler.base.errors import RaydriftError, explain
from reconciler.kube.api import Api
from reconciler.kube.execute import execute
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import PODS, Json
from reconciler.model.ray import Drain, RayState, Unreachable
from reconciler.model.snapshot import Cluster, Key
from reconciler.ray.decode import decode_ray_state, reply_in
from reconciler.ray.requests import Sample
from reconciler.rules.workers import CLUSTER_LABEL, HEAD_PODS

_SHARE_OF_TIME, _MOST_SECONDS = 1 / 3, 30
_NEEDS = "`graceful` needs `list` on pods, and `get` and `create` on pods/exec"
# A program and its arguments travel in a URL, and many proxies refuse one above 8 kB.
DRAINS_IN_ONE_EXEC, ADDRESSES_IN_ONE_EXEC, _ID_DIGITS = 8, 80, 12


@functools.cache
def command_for(program: str) -> tuple[str, ...]:
    """Gives the command that runs one of our programs, made short as counts-only.yaml expects."""
    launch, text = (
        resources.files(__package__).joinpath(name).read_text("utf-8").replace("    ", " ")
        for name in ("launch.sh", program)
    )
    # KubeRay starts Ray with that shell, so the image has it. Ray may be in conda or a venv.
    return "/bin/bash", "-c", launch, text.replace('"', "'")


def ask_ray(api: Api, cluster: Cluster, drains: Sequence[Drain] = ()) -> RayState | Unreachable:
    """Asks Ray to begin these drains, if any, and returns its state afterwards."""
    selector, orders = f"{HEAD_PODS},{CLUSTER_LABEL}={cluster.name}", [*map(order_for, drains)]

    def run(program: str, arguments: Sequence[str]) -> bytes:
        seconds = min(api.deadline.length * _SHARE_OF_TIME, _MOST_SECONDS, api.deadline.check())
        command = [*command_for(program), str(math.ceil(seconds)), *arguments]
        return execute(api, head, cluster.layout.head_container, command, seconds)

    def read_metrics(addresses: list[str]) -> Iterator[Sample]:
        with suppress(RaydriftError, ValueError):  # the rest are then of unknown length
            for first in range(0, len(addresses), ADDRESSES_IN_ONE_EXEC):
                output = run("metrics_probe.py", addresses[first:][:ADDRESSES_IN_ONE_EXEC])
                yield from msgspec.json.decode(output, type=list[Sample])

    @functools.cache
    def watch() -> dict[str, float] | None:
        with suppress(RaydriftError, ValueError):
            return msgspec.json.decode(reply_in(run("watch_probe.py", ())), type=dict[str, float])
        return None

    try:
        heads = list(filter(None, api.list_all(PODS, cluster.key.namespace, _head, selector)))
        if len(heads) != 1:
            return Unreachable(f"{len(heads)} head pods are running, not 1.")
        name, serves = heads[0]
        head = Key(cluster.key.namespace, name)
        for first in range(0, max(1, len(orders)), DRAINS_IN_ONE_EXEC):
            asked = api.now()
            output = run("probe.py", orders[first:][:DRAINS_IN_ONE_EXEC])
        state = decode_ray_state(output, read_metrics, watch, head_serves=serves)
        return replace(state, asked=asked)
    except RaydriftError as error:
        if isinstance(error, RefusedError) and "cannot " in error.detail and error.status == 403:
            advice = "The chart grants them, unless its scaleDown names another mode."
            return Unreachable(f"{_NEEDS}. {advice}", forbidden=True)
        return Unreachable(explain(error))


def order_for(drain: Drain) -> str:
    """Writes a drain as an argument of the probe."""
    kind = "idle" if drain.idle else "busy"
    return (
        f"{int(drain.deadline.timestamp()) if drain.deadline else kind}:{drain.node[:_ID_DIGITS]}"
    )


def _head(pod: Json) -> tuple[str, bool] | None:
    """Returns a running head pod's name, and whether it gets Serve's requests."""
    meta = pod["metadata"]
    if pod.get("status", {}).get("phase") != "Running" or "deletionTimestamp" in meta:
        return None
    serves = meta["labels"].get("ray.io/serve") == "true"
    return meta["name"], serves
