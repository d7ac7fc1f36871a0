"""The commands in the runbooks work. test_faults.py follows the runbooks in their faults."""

import re

import pytest

from tests.lab import runbooks
from tests.lab.helm import CHART, Helm


@pytest.mark.needs_field("RayCluster.spec.workerGroupSpecs.numOfHosts")
def test_each_command_runs_against_an_installed_release(plane, ns, tmp_path):
    ns.managed()
    helm = Helm("helm4", tmp_path, plane.kubeconfig)
    helm("install", "raydrift", CHART, "-n", ns.name, values={"suspend": True})
    plane.kubectl("create", "deployment", "scaler", "--image=scaler", "-n", ns.name)
    _variables, *scripts = dict.fromkeys(runbooks.blocks(runbooks.TEXT))
    assert len(scripts) > 10
    output = ""
    for written in scripts:
        script = re.sub("(?m)^raydrift diff .*", r"\g<0> || test $? = 1", written)  # 1 means drift
        output += runbooks.follow(script, ns, tmp_path, WRITER="scaler", WRITER_NS=ns.name).stdout
    assert f"Policy: that of installation {ns.name}.raydrift." in output
    assert ns.counts() == (2, 2, 2)
