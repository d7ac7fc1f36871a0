"""The commands in the runbooks work."""

import re
import subprocess

import pytest

from tests.lab.command import RAYDRIFT
from tests.lab.helm import CHART, Helm
from tests.lab.process import clean_environment
from tests.lab.tools import ROOT, tool


@pytest.mark.needs_field("RayCluster.spec.workerGroupSpecs.numOfHosts")
def test_each_command_runs_against_an_installed_release(plane, ns, tmp_path):
    ns.managed()
    helm = Helm("helm4", tmp_path, plane.kubeconfig)
    helm("install", "raydrift", CHART, "-n", ns.name, values={"suspend": True})
    environment = clean_environment(
        tmp_path,
        KUBECONFIG=str(plane.kubeconfig),
        NS=ns.name,
        HOME_NS=ns.name,
        SERVICE="llm",
        CLUSTER="llm-active",
    )
    environment["PATH"] = f"{RAYDRIFT.parent}:{tool('kubectl').parent}:{environment['PATH']}"
    text = (ROOT / "docs" / "runbooks.md").read_text()
    commands = dict.fromkeys(re.findall(r"(?m)^(?:raydrift|kubectl) .*", text))
    assert len(commands) > 10
    output = ""
    for command in commands:
        done = subprocess.run(
            ["sh", "-c", command], env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == (1 if "raydrift diff" in command else 0), (command, done.stderr)
        output += done.stdout
    assert '"gpu" replicas 1 -> 2' in output
    assert f"Policy: that of installation {ns.name}.raydrift." in output
