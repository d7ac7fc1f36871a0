"""What a release gets with no safety value set, and what an upgrade must not keep."""

import json
import shutil

import pytest
import yaml

from tests.lab.helm import CHART, Helm
from tests.lab.tools import ROOT

API = "admissionregistration.k8s.io"
OLD = ["v1/Pod"]
VALIDATING = [*OLD, f"{API}/v1/ValidatingAdmissionPolicy"]
BOTH = [*VALIDATING, f"{API}/v1/MutatingAdmissionPolicy"]
WIDE = {"scope": {"clusterWide": True}}
ELSEWHERE = {"scope": {"namespaces": ["ops", "ml"]}}
OFF = {"guardrails": {"countsOnly": False, "keepCounts": False}}


def parent_of(chart, folder):
    shutil.copytree(chart, folder / "charts" / "raydrift")
    dependency = {"name": "raydrift", "version": "*"}
    about = {"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": [dependency]}
    (folder / "Chart.yaml").write_text(json.dumps(about))
    return folder


def serving(apis):
    return [f"--api-versions={each}" for each in apis]


@pytest.mark.parametrize(
    ("subchart", "values", "apis", "guardrails"),
    [
        (False, {}, BOTH, {"Validating", "Mutating"}),
        (False, {}, VALIDATING, {"Validating"}),
        (False, {}, OLD, set()),
        (False, {}, [], {"Validating"}),  # `helm template`
        (False, WIDE | OFF, BOTH, set()),
        (False, WIDE | OFF, OLD, set()),
        (False, WIDE | {"scaleDown": "idle-first"}, OLD, set()),
        (False, {"observe": True}, BOTH, {"Validating"}),
        (False, {"extraArgs": ["--dry-run"]}, BOTH, {"Validating"}),
        (False, {"selector": "tier>1"}, BOTH, {"Validating"}),
        (True, {}, BOTH, set()),
        (True, {"scope": {"namespaces": ["ops"]}}, BOTH, set()),
        (True, ELSEWHERE, BOTH, {"Validating", "Mutating"}),
        (True, {"guardrails": {"countsOnly": True}}, BOTH, {"Validating"}),
    ],
)
def test_the_guardrails_are_on_where_they_can_be(
    helm, tmp_path, subchart, values, apis, guardrails
):
    chart = parent_of(CHART, tmp_path / "parent") if subchart else CHART
    kinds = helm.render(
        {"raydrift": values} if subchart else values, chart=chart, flags=serving(apis)
    )
    assert {
        k.removesuffix("AdmissionPolicy") for k in kinds if k.endswith("AdmissionPolicy")
    } == guardrails


@pytest.mark.parametrize("scope", [WIDE, ELSEWHERE])
@pytest.mark.parametrize("cluster", [serving(OLD), ["--kube-version=1.29.0"]])
def test_exec_beyond_the_namespace_is_never_unconfined_unasked(helm, scope, cluster):
    refusal = helm("template", "a", CHART, "-n", "ops", *cluster, values=scope, status=1).stderr
    assert "guardrails.countsOnly=false" in refusal


def test_options_in_extra_arguments_and_variables_are_published_too(helm):
    values = {
        "maxShrinks": 3,
        "extraArgs": ["--max-workers", "16", "--max-shrinks=2", "-l", "a=b", "--observe"],
        "extraEnv": [
            {"name": "RAYDRIFT_MAX_SCALE_DOWN", "value": "0"},
            {"name": "RAYDRIFT_MAX_SHRINKS", "value": "4"},
            {"name": "RAYDRIFT_SCALE_DOWN", "value": "any"},
        ],
    }
    manifests = helm.render(values)
    assert json.loads(manifests["ConfigMap"][0]["data"]["policy.json"]) == {
        "installation": "ops.demo",
        "cronJob": True,
        "namespaces": ["ops"],
        "selector": "a=b",
        "observe": True,
        "scaleDown": "any",
        "maxScaleDown": 0,
        "maxShrinks": 2,
        "maxWorkers": 16,
    }
    assert "--max-scale-down=0" in json.dumps(manifests["CronJob"])


@pytest.mark.parametrize(
    ("values", "published"),
    [
        ({"extraArgs": ["-la=b"]}, {"selector": "a=b"}),
        ({"extraArgs": ["--dry-run"]}, {"observe": True}),
        ({"extraEnv": [{"name": "RAYDRIFT_DRY_RUN", "value": "1"}]}, {"observe": True}),
        ({"maxWorkers": 3, "extraArgs": ["--max-workers=none"]}, {"maxWorkers": None}),
    ],
)
def test_so_are_their_other_spellings(helm, values, published):
    policy = json.loads(helm.render(values)["ConfigMap"][0]["data"]["policy.json"])
    assert published.items() <= policy.items()


@pytest.mark.parametrize("argument", ["--namespace=ml", "-nml", "-A"])
def test_a_scope_that_could_not_be_published_or_guarded_is_refused(helm, argument):
    refusal = helm("template", "a", CHART, values={"extraArgs": [argument]}, status=1).stderr
    assert "Set scope.namespaces or scope.clusterWide" in refusal


@pytest.mark.parametrize(
    "values",
    [
        {"timeZone": "", "scaleDown": "idle-first"} | OFF,
        {"guardrails": {"countsOnly": None, "keepCounts": None}, "hook": {"wait": None}},
        dict.fromkeys(["observe", "scaleDown", "maxShrinks", "podLabels", "resources"]),
        yaml.safe_load((ROOT / "tests/chart/values-0.1.0.yaml").read_text()),
    ],
)
def test_a_users_own_values_are_not_taken_for_old_defaults(helm, values):
    assert helm.render(values)["CronJob"]


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("subchart", [False, True])
def test_an_upgrade_does_not_keep_the_old_defaults(
    helm_version, plane, ns, tmp_path, subchart, version
):
    """The old chart is its values alone, which is all that an upgrade takes from it."""
    old, new, prefix = tmp_path / "old", CHART, "raydrift." * subchart
    old.mkdir()
    shutil.copyfile(CHART / "Chart.yaml", old / "Chart.yaml")
    shutil.copyfile(ROOT / f"tests/chart/values-{version}.yaml", old / "values.yaml")
    if subchart:
        old, new = parent_of(old, tmp_path / "a"), parent_of(CHART, tmp_path / "b")
    kubeconfig = plane.write_kubeconfig(tmp_path / "kubeconfig", namespace=ns.name)
    helm = Helm(helm_version, tmp_path, kubeconfig)

    def arguments():
        (cron,) = ns.all("CronJob")
        return cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"]

    helm("install", "app", old, f"--set={prefix}maxWorkers=5,{prefix}suspend=true")
    refusal = helm("upgrade", "app", new, "--reuse-values", status=1).stderr
    assert "Upgrade with --reset-then-reuse-values" in refusal
    helm("upgrade", "app", new, "--reset-then-reuse-values")
    assert {"--scale-down=graceful", "--max-workers=5"} < set(arguments())
    notes = helm("upgrade", "app", new, "--reuse-values", f"--set={prefix}scaleDown=idle-first")
    assert "--scale-down=idle-first" in arguments()
    assert subchart or "may take workers that are serving" in notes.stdout
    helm("uninstall", "app")
