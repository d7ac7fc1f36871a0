"""Where a command looks, and for how long."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Access:
    kubeconfig: str | None
    context: str | None
    namespace: tuple[str, ...]
    timeout: float
    selector: str | None = None
    all_namespaces: bool = False
    selector_given: bool = False
