"""Tells from a RayService's spec why the eviction of one of its workers would lose requests."""

import re
from collections.abc import Iterator
from sys import intern

from reconciler.base.text import quote
from reconciler.model.layout import Layout
from reconciler.model.ray import DEFAULT_TIMEOUT, FIRST_TO_MOVE_REPLICAS
from reconciler.observe.decode_layout import variables_of
from reconciler.rules.base import Json, dig
from reconciler.rules.quantities import amount
from reconciler.rules.shape import pod_of

_DRAIN_TIME = "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"
_USUAL_SECONDS = 30  # of a pod's grace period, and of Ray's drain
_TIME_FOR_A_SUCCESSOR = 180  # the least for a run to come, a pod to start and a model to load
_ADVISED_SECONDS = 600  # as much as the cluster autoscaler allows
_TIMEOUTS = re.compile(r"""#.*|graceful_shutdown_timeout_s["']?: *(\d{1,6})""")  # or a comment
_RELEASE = re.compile(r"(?:ray(?:-ml|-llm)?:)?(\d{1,4})\.(\d{1,4})\b")


def why_unprotected(spec: Json, layout: Layout) -> tuple[str, ...]:
    """Gives a sentence for each gap, with what to add. Many services share the same ones."""
    return tuple(map(intern, dict.fromkeys(_gaps(spec, layout))))


def _gaps(spec: Json, layout: Layout) -> Iterator[str]:
    config, serve = spec.get("rayClusterConfig") or {}, spec.get("serveConfigV2") or ""
    timeouts = _TIMEOUTS.findall(serve) if "graceful_shutdown_timeout_s" in serve else ()
    timeout = max([DEFAULT_TIMEOUT, *map(int, filter(None, timeouts))])
    for raw, group in zip(config.get("workerGroupSpecs") or (), layout.groups, strict=True):
        yield from _gaps_of_group(raw, f"group {quote(group.name)}", timeout)
        found = _RELEASE.match(group.image) or _RELEASE.match(str(config.get("rayVersion")))
        if found and (int(found[1]), int(found[2])) < FIRST_TO_MOVE_REPLICAS:
            yield f"Upgrade Ray from {found[1]}.{found[2]} to 2.60, whose Serve moves replicas."
    if spec.get("excludeHeadPodFromServeSvc") and layout.pods == 1:
        yield "Unset excludeHeadPodFromServeSvc, or run a second worker with a Serve replica."


def _gaps_of_group(raw: Json, which: str, timeout: int) -> Iterator[str]:
    pod, needed = pod_of(raw), _TIME_FOR_A_SUCCESSOR + timeout
    grace = amount(str(pod.get("terminationGracePeriodSeconds", _USUAL_SECONDS)))
    drain = variables_of(raw).get(_DRAIN_TIME, str(_USUAL_SECONDS))
    advised = int(grace) if grace >= needed + 10 else max(_ADVISED_SECONDS, 2 * needed)
    if grace < needed:
        yield f"Give the pod template of {which} `terminationGracePeriodSeconds: {advised}`."
    if drain is not None and not needed <= amount(drain) <= max(grace, advised):
        yield f'Give the Ray container of {which} the variable {_DRAIN_TIME}="{advised - 10}".'
    before_the_stop = dig((pod.get("containers") or [{}])[0], "lifecycle", "preStop", "exec")
    if before_the_stop and re.search(r"\bray\W+stop\b", str(before_the_stop)):
        yield f"Remove `ray stop` from the preStop hook of {which}: it ends Ray before any drain."
