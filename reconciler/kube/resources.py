"""The resources that raydrift touches."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Resource:
    plural: str
    group: str = ""
    part: str = ""  # a subresource

    def __str__(self) -> str:
        name = f"{self.plural}/{self.part}" if self.part else self.plural  # as in a Role
        return f"{name}.{self.group}" if self.group else name

    def path(self, namespace: str | None, name: str | None = None) -> str:
        parts = [f"/apis/{self.group}/v1" if self.group else "/api/v1"]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts.append(self.plural)
        if name:
            parts.append(quote(name, safe=""))
        return "/".join(filter(None, [*parts, self.part]))


SERVICES = Resource("rayservices", "ray.io")
SERVICE_STATUS = Resource("rayservices", "ray.io", "status")
CLUSTERS = Resource("rayclusters", "ray.io")
CONFIGMAPS = Resource("configmaps")
PODS = Resource("pods")
EVENTS = Resource("events")
QUOTAS = Resource("resourcequotas")
CRONJOBS = Resource("cronjobs", "batch")
SELF_REVIEWS = Resource("selfsubjectreviews", "authentication.k8s.io")
