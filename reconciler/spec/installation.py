"""Reads the ConfigMap in which a release of the chart publishes its policy."""

from dataclasses import replace

from reconciler.model.desired import ScaleDown
from reconciler.rules.installations import (
    POLICY_KEY,
    POLICY_LABEL,
    PUBLIC_NAMESPACE,
    Installation,
    read_published,
)

__all__ = ["POLICY_KEY", "POLICY_LABEL", "PUBLIC_NAMESPACE", "read_installation"]


def read_installation(text: str, namespace: str) -> tuple[str | None, Installation]:
    """With the namespace that it speaks for, or None for all. Raises ValueError."""
    covered, installation = read_published(text, namespace)
    settings = dict(installation.settings)
    if "scale_down" in settings:
        settings["scale_down"] = ScaleDown(settings["scale_down"])
    return covered, replace(installation, settings=settings)
