"""What a parent chart needs: counts that --set can reach, and templates."""

import json
import shutil

import pytest
import yaml

from reconciler.observe.decode_layout import decode_layout
from reconciler.observe.protection import why_unprotected
from tests.lab.helm import CHART
from tests.lab.tools import ROOT

COUNTS = {"replicas": 2, "minReplicas": 0, "maxReplicas": 2147483647}
PUSH = {"url": "http://gateway:9091"}


@pytest.fixture
def parent(tmp_path):
    folder = tmp_path / "parent"
    shutil.copytree(CHART, folder / "charts" / "raydrift")
    dependency = {"name": "raydrift", "version": "*"}
    chart = {"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": [dependency]}
    (folder / "Chart.yaml").write_text(json.dumps(chart))
    return folder


def specs(manifests):
    return {
        (each["metadata"]["namespace"], each["metadata"]["name"]): yaml.safe_load(
            each["data"]["workers.yaml"]
        )["workerGroupSpecs"]
        for each in manifests["ConfigMap"]
        if "workers.yaml" in each["data"]
    }


def test_set_reaches_one_count_and_null_removes_a_default(helm, parent):
    services = {"llm": {"groups": {"gpu": COUNTS, "old": COUNTS}}, "old": {"groups": {"a": COUNTS}}}
    (parent / "values.yaml").write_text(json.dumps({"raydrift": {"services": services}}))
    changes = ["llm.groups.gpu.replicas=5", "llm.groups.old=null", "old=null"]
    flags = [f"--set=raydrift.services.{change}" for change in changes]
    assert specs(helm.render(chart=parent, flags=flags)) == {
        ("ops", "llm-workers"): [COUNTS | {"groupName": "gpu", "replicas": 5}]
    }


@pytest.mark.parametrize("unset", ["null", ""])
def test_the_example_leaves_out_a_count_that_is_not_set(helm, tmp_path, unset):
    example = shutil.copytree(ROOT / "docs" / "example-chart", tmp_path / "example")
    shutil.copytree(CHART, example / "charts" / "raydrift")
    flag = f"--set=raydrift.services.model.groups.gpu.maxReplicas={unset}"
    (service,) = helm.render(chart=example, flags=[flag])["RayService"]
    (group,) = service["spec"]["rayClusterConfig"]["workerGroupSpecs"]
    assert "replicas" in group
    assert "maxReplicas" not in group


def test_the_example_is_protected_from_evictions(helm, tmp_path):
    example = shutil.copytree(ROOT / "docs" / "example-chart", tmp_path / "example")
    shutil.copytree(CHART, example / "charts" / "raydrift")
    (service,) = helm.render(chart=example)["RayService"]
    spec = service["spec"]
    assert why_unprotected(spec, decode_layout(spec["rayClusterConfig"])) == ()


def test_names_counts_and_the_selector_may_be_templates(helm, parent):
    counts = {
        "replicas": "{{ mul .Values.global.size 2 }}",
        "maxReplicas": "{{ .Values.global.most }}",
    }
    own = {
        "selector": "app={{ .Release.Name }}",
        "scope": {"namespaces": ["ops", "ops-ml"]},
        "hook": {"enabled": True, "services": [{"name": "{{ .Release.Name }}-other"}]},
        "services": {
            "{{ .Release.Name }}-chat": {"workerGroupSpecs": [{"groupName": "gpu"} | counts]},
            "main": {
                "name": "{{ .Release.Name }}",
                "namespace": "{{ .Release.Namespace }}-ml",
                "configMapName": "{{ .Release.Name }}-counts",
                "groups": {"{{ .Values.global.pool }}": counts},
            },
        },
    }
    values = {"global": {"size": 3, "most": 2147483647, "pool": "no"}, "raydrift": own}
    manifests = helm.render(values, "red", chart=parent)
    rendered = {"replicas": 6, "maxReplicas": 2147483647}
    assert specs(manifests) == {
        ("ops", "red-chat-workers"): [rendered | {"groupName": "gpu"}],
        ("ops-ml", "red-counts"): [rendered | {"groupName": "no"}],
    }
    here, there = manifests["Job"][0]["spec"]["template"]["spec"]["containers"]
    assert here["args"][1:6] == [
        "--namespace=ops",
        "red-other",
        "red-chat",
        "--hook",
        "--selector=app=red",
    ]
    assert there["args"][1:5] == ["--namespace=ops-ml", "red", "--hook", "--selector=app=red"]


def test_the_list_form_keeps_what_it_was_given(helm):
    group = {"groupName": "gpu", "replicas": "2", "minReplicas": "", "rayStartParams": {"a": "{{"}}
    manifests = helm.render({"services": {"llm": {"workerGroupSpecs": [group]}}})
    assert specs(manifests) == {("ops", "llm-workers"): [group]}


def with_count(text):
    return {"llm": {"groups": {"gpu": {"replicas": text}}}}


@pytest.mark.parametrize(
    ("services", "complaint"),
    [
        (with_count("{{ .Values.typo }}"), 'services.llm: replicas of group gpu gives ""'),
        (with_count("{{ sub 1 2 }}"), 'gives "-1"'),
        (with_count("{{ divf 3 2 }}"), 'gives "1.5"'),
        (with_count('{{ "010" }}'), 'gives "010"'),
        (with_count("{{ 2147483648 }}"), 'gives "2147483648"'),
        ({"llm": {"groups": {"gpu": {"replcas": 1}}}}, "replcas"),
        ({"llm": {}}, "services.llm has no group"),
        ({"llm": {"groups": {"a": {}}, "workerGroupSpecs": [{"groupName": "a"}]}}, "has both"),
        ({"LLM": {"groups": {"a": {}}}}, 'gives "LLM", which is not the name'),
        ({"{{ .Values.typo }}": {"groups": {"a": {}}}}, 'gives "", which is not the name'),
        (
            with_count(1) | {"b": {"name": "llm", "groups": {"a": {}}}},
            "both the RayService ops/llm",
        ),
        (
            with_count(1) | {"b": {"configMapName": "llm-workers", "groups": {"a": {}}}},
            "both make the ConfigMap ops/llm-workers",
        ),
    ],
)
def test_a_mistake_in_a_service_is_refused(helm, services, complaint):
    refusal = helm("template", "a", CHART, "-n", "ops", values={"services": services}, status=1)
    assert complaint in refusal.stderr


def test_only_as_a_subchart_is_a_failed_push_allowed_by_default(helm, parent):
    def is_allowed(push, chart):
        values = {"pushgateway": push}
        manifests = helm.render(values if chart is CHART else {"raydrift": values}, chart=chart)
        return "RAYDRIFT_ALLOW_PUSH_FAILURE" in json.dumps(manifests["CronJob"])

    assert not is_allowed(PUSH, CHART)
    assert is_allowed(PUSH, parent)
    assert not is_allowed(PUSH | {"allowFailure": False}, parent)
