"""Values of 0.3.0 that speak of evacuation. tests/recipes follows the changelog's steps."""

import shutil

import pytest

from tests.lab.helm import CHART, Helm
from tests.lab.tools import ROOT

ALERT = "RayDriftEvacuationTimedOut"
ALERTING = {"pushgateway": {"url": "http://gateway:9091"}, "prometheusRule": {"enabled": True}}
FAIL_ON = {"name": "RAYDRIFT_FAIL_ON", "value": "paused,head-on-leaving-node"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"evacuation": {"enabled": True}}, "evacuation.enabled is true"),
        ({"extraArgs": ["--evacuate"]}, "extraArgs has --evacuate"),
        ({"extraArgs": ["--max-surge", "2"]}, "extraArgs has --max-surge"),
        ({"extraArgs": ["--evacuation-timeout=2h"]}, "extraArgs has --evacuation-timeout=2h"),
        ({"extraArgs": ["--fail-on=evacuation-timed-out"]}, "has --fail-on=evacuation-timed-out"),
        ({"extraArgs": ["--fail-on", "head-on-leaving-node"]}, "has head-on-leaving-node"),
        ({"extraEnv": [FAIL_ON]}, "extraEnv has head-on-leaving-node"),
    ],
)
def test_what_asks_for_it_is_refused_with_the_step(helm, values, cause):
    refusal = helm("template", "a", CHART, values=values, status=1).stderr
    assert cause in refusal
    assert "kubectl delete pdb -A -l raydrift.io/evacuation" in refusal


@pytest.mark.parametrize(
    "values",
    [
        {"evacuation": None},
        {"evacuation": {"enabled": False, "maxSurge": 3, "timeout": "2h"}},
        {"prometheusRule": {"enabled": True, "disabled": [ALERT]}},
        {"prometheusRule": {"enabled": True, "delays": {ALERT: "5m"}}},
        {"prometheusRule": {"enabled": True, "severities": {ALERT: "critical"}}},
    ],
)
def test_the_rest_has_no_effect(helm, values):
    assert helm.render(ALERTING | values) == helm.render(ALERTING)


@pytest.mark.parametrize("reuse", ["--reuse-values", "--reset-then-reuse-values"])
def test_a_release_that_had_it_off_upgrades_with_no_step(helm_version, plane, ns, tmp_path, reuse):
    """The old chart is its values alone, which is all that an upgrade takes from it."""
    old = tmp_path / "old"
    old.mkdir()
    shutil.copyfile(CHART / "Chart.yaml", old / "Chart.yaml")
    shutil.copyfile(ROOT / "tests/chart/values-0.3.0.yaml", old / "values.yaml")
    kubeconfig = plane.write_kubeconfig(tmp_path / "kubeconfig", namespace=ns.name)
    helm = Helm(helm_version, tmp_path, kubeconfig)
    values = {"suspend": True, "maxWorkers": 5, "prometheusRule": {"disabled": [ALERT]}}
    helm("install", "raydrift", old, values=values)

    notes = helm("upgrade", "raydrift", CHART, reuse).stdout
    assert f"{ALERT}, which is retired" in notes
    assert "--max-workers=5" in str(ns.get("CronJob", "raydrift"))
    helm("uninstall", "raydrift")
