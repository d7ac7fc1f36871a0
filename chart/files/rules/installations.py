"""Which releases of the chart are in charge of a service, and the policy that follows."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reconciler.rules.annotations import PREFIX
from reconciler.rules.base import SLOTS
from reconciler.rules.selector import read_selector

POLICY_LABEL = PREFIX + "policy"
POLICY_KEY = "policy.json"
# A cluster-wide release cannot put a ConfigMap in every namespace, so it puts one here.
PUBLIC_NAMESPACE = "kube-public"

DEFAULT_MAX_SHRINKS = 10
SCALE_DOWNS = ("any", "idle-first", "graceful")  # from the least careful to the most

# What an installation sets, and how to choose where several manage one service.
_STRICTEST: Mapping[str, Callable[[list[Any]], Any]] = {
    "observe": any,
    "scale_down": lambda modes: max(modes, key=SCALE_DOWNS.index),
    "max_scale_down": min,
    "max_shrinks": min,
    "max_workers": min,
}
SETTINGS = tuple(_STRICTEST)


@dataclass(frozen=True, **SLOTS)
class Installation:
    """A release of the chart, as it describes itself in the cluster."""

    name: str
    selector: str
    scheduled: bool  # it has a CronJob, and not only a hook
    settings: Mapping[str, Any]  # those of SETTINGS that it sets
    services: tuple[str, ...] | None = None  # the keys of the only ones that its hook is for
    suspended: tuple[str, str] | None = None  # its CronJob's namespace and name, if seen suspended


def in_charge(covering: Sequence[Installation]) -> tuple[Installation, ...]:
    """Picks the installations in charge: CronJobs before hooks, then patching before observing."""

    def rank(installation: Installation) -> tuple[bool, bool]:
        return installation.scheduled, not installation.settings.get("observe")

    best = max(map(rank, covering), default=None)
    return tuple(each for each in covering if rank(each) == best)


def strictest(installations: Sequence[Installation]) -> dict[str, Any]:
    """The strictest value of each setting that any of them sets."""
    return {
        name: choose(values)
        for name, choose in _STRICTEST.items()
        if (values := [each.settings[name] for each in installations if name in each.settings])
    }


def read_published(text: str, namespace: str) -> tuple[str | None, Installation]:
    """Parses a policy. Returns the namespace that it covers (None for all) and its installation.

    Raises ValueError. Whoever can write a ConfigMap could forge a policy, so a policy covers only
    its own namespace, unless it is in kube-public.
    """
    stored = json.loads(text)
    if not isinstance(stored, dict):
        raise ValueError("not an object")

    def read(key: str, is_valid: Callable[[Any], bool]) -> Any:  # noqa: ANN401 - JSON
        if not is_valid(stored.get(key)):
            raise ValueError(key)
        return stored.get(key)

    settings = {
        "observe": read("observe", lambda value: value is None or isinstance(value, bool)),
        "scale_down": read("scaleDown", lambda value: value in (None, *SCALE_DOWNS)),
        "max_scale_down": read("maxScaleDown", _is_limit),
        "max_shrinks": read("maxShrinks", _is_limit),
        "max_workers": read("maxWorkers", _is_limit),
    }
    services = read("services", lambda value: value is None or _is_names(value))
    installation = Installation(
        name=read("installation", lambda value: _is_text(value, longest=300)),
        selector=read("selector", lambda value: _is_text(value, longest=4000)),
        scheduled=read("cronJob", lambda value: isinstance(value, bool)),
        settings={name: value for name, value in settings.items() if value is not None},
        services=None if services is None else tuple(services),
    )
    read_selector(installation.selector)
    everywhere = not read("namespaces", _is_names) and namespace == PUBLIC_NAMESPACE
    return None if everywhere else namespace, installation


def _is_limit(value: object) -> bool:
    return value is None or (type(value) is int and value >= 0)


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _is_text(value: object, longest: int) -> bool:
    """Whether it is short, valid text. JSON can spell half a surrogate pair, which is not."""
    if not isinstance(value, str) or len(value) > longest:
        return False
    return not any("\ud800" <= character <= "\udfff" for character in value)
