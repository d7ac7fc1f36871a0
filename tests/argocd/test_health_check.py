"""Argo CD's own interpreter, on the check as the manual's command put it in argocd-cm."""

import json

import pytest

from tests.lab.health import CASES, DEGRADED, GENERATION, HEALTHY, MESSAGE
from tests.lab.process import clean_environment, run
from tests.lab.tools import tool

pytestmark = pytest.mark.argocd


@pytest.fixture
def health(plane, tmp_path):
    settings, service = tmp_path / "argocd-cm.json", tmp_path / "service.json"
    settings.write_text(json.dumps(plane.get("/api/v1/namespaces/argocd/configmaps/argocd-cm")))
    command = [tool("argocd"), "admin", "settings", "resource-overrides", "health", service]

    def judge(**body):
        meta = {"name": "llm", "generation": GENERATION}
        manifest = {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": meta, **body}
        service.write_text(json.dumps(manifest))
        done = run(*command, f"--argocd-cm-path={settings}", env=clean_environment(tmp_path))
        return dict(line.split(": ", 1) for line in done.stdout.splitlines())

    return judge


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_condition_gives_its_health(health, case):
    verdict = health(status=case.status)
    assert verdict["STATUS"] == case.argocd
    if case.argocd == DEGRADED:
        assert verdict["MESSAGE"] == (case.says or f"{case.reason}: {MESSAGE}")


def test_a_service_that_kuberay_has_not_seen_holds_up_no_sync(health):
    assert health()["STATUS"] == HEALTHY
