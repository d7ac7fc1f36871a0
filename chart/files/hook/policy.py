"""The mode and the limits for a service: the options, or else those of its installation."""

from __future__ import annotations

from collections.abc import Sequence

from hook.api import Api
from hook.report import InvalidError
from reconciler.rules.annotations import DEFAULT_SELECTOR
from reconciler.rules.base import Json, dig
from reconciler.rules.installations import (
    DEFAULT_MAX_SHRINKS,
    POLICY_KEY,
    POLICY_LABEL,
    PUBLIC_NAMESPACE,
    SETTINGS,
    Installation,
    in_charge,
    read_published,
    strictest,
)
from reconciler.rules.selector import read_selector

DEFAULTS: Json = {
    "observe": False,
    "scale_down": "graceful",
    "max_scale_down": None,
    "max_shrinks": DEFAULT_MAX_SHRINKS,
    "max_workers": None,
}


def find_policy(api: Api, options: Json, meta: Json) -> tuple[Json | None, str]:
    """Returns the service's policy, or None if it is not managed, and a clause on its origin."""
    found: Sequence[Installation] = ()
    whose = "the options alone"
    if not options.keys() >= {*SETTINGS, "selector"}:
        found, whose = find_installations(api, meta)
    managed = bool(found) and "selector" not in options
    if managed or is_selected(meta, options.get("selector", DEFAULT_SELECTOR)):
        return {**DEFAULTS, **strictest(found), **options}, whose
    return None, whose


def is_selected(meta: Json, selector: str) -> bool:
    try:
        return read_selector(selector)(meta.get("labels", {}))
    except ValueError as term:
        raise InvalidError(f"The selector term {str(term)!r} cannot be read.") from None


def find_installations(api: Api, meta: Json) -> tuple[Sequence[Installation], str]:
    """Returns the installations that manage a service, and a clause for the log that names them."""
    namespace = meta["namespace"]
    key, covering, unread = f"{namespace}/{meta['name']}", [], []
    for place in dict.fromkeys([namespace, PUBLIC_NAMESPACE]):
        configmaps = api.items(place, "configmaps", POLICY_LABEL)
        if configmaps is None and place == namespace:
            unread.append(f"this account may not list ConfigMaps in namespace {place}")
        for configmap in configmaps or ():
            try:
                covered, its = read_published(dig(configmap, "data", POLICY_KEY) or "", place)
            except (ValueError, RecursionError):
                name = configmap["metadata"]["name"]
                unread.append(f"ConfigMap {place}/{name} is not as the chart writes it")
                continue
            listed = its.services is None or key in its.services
            if covered in {None, namespace} and listed and is_selected(meta, its.selector):
                covering.append(its)
    found = in_charge(covering)
    names = ", ".join(each.name for each in found)
    said = [f"that of installation {names}"] if found else []
    said += [f"one could not be read, as {'; '.join(unread)}"] if unread else []
    said += [] if found else ["no installation was found, so the options and the defaults apply"]
    return found, "; ".join(said)
