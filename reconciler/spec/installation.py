"""Reads the ConfigMap in which a release of the chart publishes its policy."""

from typing import Annotated

import msgspec

from reconciler.base.errors import UsageError
from reconciler.model.desired import ScaleDown
from reconciler.model.policy import SETTINGS, Installation
from reconciler.spec.annotations import PREFIX
from reconciler.spec.selector import matcher

POLICY_LABEL = PREFIX + "policy"
POLICY_KEY = "policy.json"
# A cluster-wide release cannot put one in every namespace, so it puts one here.
PUBLIC_NAMESPACE = "kube-public"

_Limit = Annotated[int, msgspec.Meta(ge=0)] | None


class _Published(msgspec.Struct, rename="camel"):
    installation: Annotated[str, msgspec.Meta(max_length=300)]
    selector: Annotated[str, msgspec.Meta(max_length=4000)]
    cron_job: bool
    namespaces: list[str]  # none if it is cluster-wide
    services: tuple[str, ...] | None = None  # as NAMESPACE/NAME
    observe: bool | None = None
    scale_down: ScaleDown | None = None
    max_scale_down: _Limit = None
    max_shrinks: _Limit = None
    max_workers: _Limit = None


def read_installation(text: str, namespace: str) -> tuple[str | None, Installation]:
    """With the namespace that it speaks for, or None for all. Raises ValueError.

    Whoever can write a ConfigMap could forge one, so it speaks only for its own namespace.
    """
    stored = msgspec.json.decode(text, type=_Published)
    try:
        matcher(stored.selector)
    except UsageError:
        raise ValueError("selector") from None
    settings = {name: value for name in SETTINGS if (value := getattr(stored, name)) is not None}
    everywhere = namespace == PUBLIC_NAMESPACE and not stored.namespaces
    installation = Installation(
        stored.installation, stored.selector, stored.cron_job, settings, stored.services
    )
    return None if everywhere else namespace, installation
