"""The one place that decides where a service's desired counts come from."""

from collections import Counter
from collections.abc import Callable, Iterator

from reconciler.base.text import quote
from reconciler.model.counts import FIELDS, MAX_COUNT, Field
from reconciler.model.desired import DesiredGroup, Diagnostic, Source, Spec
from reconciler.model.snapshot import Key, Service
from reconciler.spec.configmap import missing_configmap


def desired_spec(service: Service, configmap: Callable[[Key], Spec | None]) -> Spec:
    """Returns the service's desired spec, from its ConfigMap or from its own counts.

    `configmap` gives the spec in a ConfigMap, or None if there is no such ConfigMap.
    """
    if key := service.configmap:
        return configmap(key) or missing_configmap(str(key))
    origin = f"RayService {service.key}"
    if causes := service.settings.errors or tuple(_flaws(service)):
        return Spec(origin, errors=tuple(Diagnostic(None, cause) for cause in causes))
    # An autoscaling service's `replicas` is a starting size, often the default 0. It must not
    # empty an older cluster that still serves without an autoscaler.
    fields = (Field.MIN, Field.MAX) if service.layout.autoscaling else FIELDS
    groups = (
        DesiredGroup(group.name, {field: group.counts[field] for field in fields}, group.hosts)
        for group in service.layout.groups
    )
    return Spec(origin, tuple(groups), source=Source.RAYSERVICE)


def _flaws(service: Service) -> Iterator[str]:
    """Yields mistakes in a service's own counts that the API server accepts."""
    for name, times in Counter(group.name for group in service.layout.groups).items():
        if times > 1:
            yield f"group {quote(name)} is given twice"
    for group in service.layout.groups:
        for field in FIELDS:
            if not 0 <= group.counts[field] <= MAX_COUNT:
                yield f"{field} of group {quote(group.name)} is not from 0 to {MAX_COUNT}"
