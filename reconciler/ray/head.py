"""Runs the probe in a cluster's head pod."""

import functools
import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from importlib import resources

from reconciler.errors import RaydriftError, explain
from reconciler.kube.api import Api
from reconciler.kube.execute import execute
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import PODS, Json
from reconciler.model.ray import Account, Drain, Unreachable
from reconciler.model.snapshot import Cluster, Key
from reconciler.ray.decode import decode_account

_SHARE_OF_TIME, _MOST_SECONDS = 1 / 3, 30
_NEEDS = "`graceful` needs `list` on pods, and `get` and `create` on pods/exec"


@functools.cache
def probe_command() -> tuple[str, ...]:
    return "python3", "-c", resources.files(__package__).joinpath("probe.py").read_text("utf-8")


def ask_ray(api: Api, cluster: Cluster, drains: Iterable[Drain] = ()) -> Account | Unreachable:
    """Ray's account, after it has been told of these drains."""
    selector = f"ray.io/node-type=head,ray.io/cluster={cluster.name}"
    orders = [f"{'idle' if drain.idle else 'busy'}:{drain.node}" for drain in drains]
    try:
        heads = list(filter(None, api.list_all(PODS, cluster.key.namespace, _head, selector)))
        if len(heads) != 1:
            return Unreachable(f"{len(heads)} head pods are running, not 1.")
        name, container, serves = heads[0]
        seconds = min(api.deadline.length * _SHARE_OF_TIME, _MOST_SECONDS, api.deadline.check())
        command = [*probe_command(), str(math.ceil(seconds)), *orders]
        asked = datetime.now(UTC)
        output = execute(api, Key(cluster.key.namespace, name), container, command, seconds)
        return replace(decode_account(output, head_serves=serves), asked=asked)
    except RaydriftError as error:
        if isinstance(error, RefusedError) and "cannot " in error.detail and error.status == 403:
            return Unreachable(f"{_NEEDS}. The chart grants them with scaleDown=graceful.")
        return Unreachable(explain(error))


def _head(pod: Json) -> tuple[str, str, bool] | None:
    """Its name, Ray's container, and whether Serve's Service sends it requests."""
    meta = pod["metadata"]
    if pod.get("status", {}).get("phase") != "Running" or "deletionTimestamp" in meta:
        return None
    serves = meta["labels"].get("ray.io/serve") == "true"
    return meta["name"], pod["spec"]["containers"][0]["name"], serves
