"""Flux itself is not here. The API server evaluates its health check, in an admission policy."""

import re

import pytest
import yaml

from tests.lab.control_plane import ApiError, path_of
from tests.lab.health import CASES, CHECKS, DEGRADED, GENERATION, HEALTHY, PROGRESSING
from tests.lab.helm import Helm
from tests.lab.namespace import cluster_spec
from tests.lab.process import wait_until
from tests.lab.recipes import manifest_in
from tests.lab.tools import ROOT

ADMISSION = "admissionregistration.k8s.io/v1"


def verdict_expression(check):
    """As Flux reads a check: `status` and `metadata` are variables, and the first true one wins.

    It reads none while the status is of an older generation.
    """

    def holds(key):
        return f"[object.status].all(status, [object.metadata].all(metadata, {check[key]}))"

    order = {"inProgress": PROGRESSING, "failed": DEGRADED, "current": HEALTHY}
    choices = "".join(f"{holds(key)} ? 'is {verdict}.' : " for key, verdict in order.items())
    lags = "object.status.observedGeneration != object.metadata.generation"
    return f"{lags} ? 'is {PROGRESSING}.' : {choices}'is {PROGRESSING}.'"


@pytest.fixture
def health(ns):
    """The policy refuses each new status, with the verdict as its message."""
    (check,) = yaml.safe_load((CHECKS / "flux.yaml").read_text())["spec"]["healthCheckExprs"]
    group, version = check["apiVersion"].split("/")
    rule = {"apiGroups": [group], "apiVersions": [version], "operations": ["UPDATE"]}
    rule["resources"] = [f"{check['kind'].lower()}s/status"]
    here = {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [
                {"expression": "false", "messageExpression": verdict_expression(check)}
            ],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": ns.name, "validationActions": ["Deny"]},
    }
    ns.service("llm", cluster_spec({"gpu": (1, 1, 4)}))
    changed = ns.patch("RayService", "llm", {"spec": {"serveConfigV2": "applications: []"}})
    assert changed["metadata"]["generation"] == GENERATION

    def judge(status):
        try:
            ns.patch("RayService", "llm/status?dryRun=All", {"status": status})
        except ApiError as error:
            found = re.search(r"denied request: is (\w+)\.", str(error))
            return found and found[1]
        return None

    for kind, spec in specs.items():
        meta = {"name": ns.name}
        ns.plane.create({"apiVersion": ADMISSION, "kind": kind, "metadata": meta, "spec": spec})
    wait_until(lambda: judge(CASES["in sync"].status), "the policy to take effect")
    yield judge
    for kind in specs:
        ns.plane.request("DELETE", path_of(ADMISSION, kind, name=ns.name))


def test_each_condition_gives_its_health(health):
    verdicts = {name: health(case.status) for name, case in CASES.items()}
    assert verdicts == {name: case.flux for name, case in CASES.items()}


def test_the_chart_takes_the_values_of_the_example(tmp_path):
    release = manifest_in("guides/gitops.md", "HelmRelease", "raydrift")["spec"]
    chart = release["chart"]["spec"]
    assert Helm("helm4", tmp_path).render(release["values"], chart=ROOT / chart["chart"])["CronJob"]
