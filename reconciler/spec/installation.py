"""Reads the ConfigMap in which a release of the chart publishes its policy."""

import re
from dataclasses import replace

from reconciler.model.desired import ScaleDown
from reconciler.model.snapshot import Key
from reconciler.rules.installations import Installation, read_published


def read_installation(text: str, namespace: str) -> tuple[str | None, Installation]:
    """Parses a policy as `read_published` does, but with `scale_down` as a ScaleDown."""
    covered, installation = read_published(text, namespace)
    settings = dict(installation.settings)
    if "scale_down" in settings:
        settings["scale_down"] = ScaleDown(settings["scale_down"])
    return covered, replace(installation, settings=settings)


def cronjob_of(configmap: str) -> Key | None:
    """Returns the key of a release's CronJob, from the name of its policy's ConfigMap."""
    found = re.fullmatch(r"raydrift-policy\.([a-z0-9-]+)\.([a-z0-9][a-z0-9.-]*)", configmap)
    return Key(found[1], found[2]) if found else None
