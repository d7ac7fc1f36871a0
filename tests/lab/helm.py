"""The real helm, on the project's chart."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.lab.command import finish
from tests.lab.process import clean_environment
from tests.lab.tools import ROOT, tool

CHART = ROOT / "chart"


@dataclass
class Helm:
    version: str
    home: Path
    kubeconfig: Path | None = None

    def start(self, *arguments, values=None):
        if values is not None:
            (self.home / "values.json").write_text(json.dumps(values))
            arguments = (*arguments, "--values", self.home / "values.json")
        return subprocess.Popen(
            [tool(self.version), *map(str, arguments)],
            env=clean_environment(self.home, KUBECONFIG=str(self.kubeconfig or self.home / "none")),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *arguments, values=None, status=0):
        result = finish(self.start(*arguments, values=values))
        assert result.status == status, result.stderr
        return result

    def render(self, values=None, release="demo", namespace="ops", chart=CHART, flags=()):
        """The manifests, by kind."""
        text = self("template", release, chart, "-n", namespace, *flags, values=values).stdout
        manifests = {}
        for manifest in filter(None, yaml.load_all(text, yaml.CSafeLoader)):
            manifests.setdefault(manifest["kind"], []).append(manifest)
        return manifests
