import json
import re
import resource
import subprocess
import sys
import textwrap
import tracemalloc

import pytest

from tests.lab.command import RAYDRIFT
from tests.lab.inputs import check_files, configmap_text, pair
from tests.lab.namespace import spec_text

GOOD = spec_text(gpu=(2, 2, 4))
RENDERED = """\
---
# Source: app/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {level: debug}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: llm-workers
data:
  workers.yaml: |
    workerGroupSpecs:
      - groupName: gpu
        replicas: 010
        maxReplcas: 4
        minReplicas:
---
kind: [broken
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: chat
  labels: {raydrift.io/enabled: "true"}
  annotations: {raydrift.io/configmap: counts}
spec:
  rayClusterConfig:
    workerGroupSpecs: [{groupName: gpu}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: counts}
data:
  anything: "workerGroupSpecs:\\n- groupName: cpu\\n"
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: paused
  annotations: {raydrift.io/paused-until: tomorrow}
"""


def configmap(text):
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cm}\ndata:\n  workers.yaml: |\n"
    return head + textwrap.indent(text, "    ")


def test_every_error_in_helm_output_has_its_line_of_the_file(offline):
    lines = offline("validate", "-", stdin=RENDERED, status=3).stdout.splitlines()
    expected = [
        '<stdin>:16: error: ConfigMap llm-workers: replicas "010" is ambiguous',
        '<stdin>:17: error: ConfigMap llm-workers: unknown key "maxReplcas"; did you mean maxR',
        "<stdin>:18: warning: ConfigMap llm-workers: minReplicas is empty",
        "<stdin>:20: error: broken YAML",
        '<stdin>:36: error: ConfigMap counts, key anything, line 2: group "cpu" is in neither',
        '<stdin>:42: error: RayService paused: annotation raydrift.io/paused-until is "tomorrow"',
        "2 specs checked: 5 errors, 1 warning.",
    ]
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected


@pytest.mark.parametrize(
    "content",
    [
        GOOD.encode(),
        GOOD.replace("\n", "\r\n").encode("utf-16"),
        configmap(GOOD).encode(),
        configmap(GOOD).replace("\n", "\r\n").encode("utf-8-sig"),
        textwrap.indent(configmap(GOOD), "    ").encode(),
        json.dumps(
            {"kind": "List", "items": [{"kind": "ConfigMap", "data": {"x": GOOD}}]}
        ).encode(),
    ],
)
def test_json_output_shows_what_was_understood(offline, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    output = offline("validate", "file", "-o", "json", status=0).json
    assert output["valid"] is True
    assert output["errors"] == []
    assert output["warnings"] == []
    (spec,) = output["specs"]
    assert set(spec) == {"file", "configMap", "namespace", "valid", "workerGroupSpecs"}
    assert spec["workerGroupSpecs"] == [
        {"groupName": "gpu", "replicas": 2, "minReplicas": 2, "maxReplicas": 4}
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the spec is empty"),
        ('// exported\n{\n  "kind": "List"\n}', ':1: error: broken YAML: comments start with "#"'),
        ("workerGroupSpecs:\n  \u2013 {groupName: a, replicas: 2}", 'with a plain "-"'),
        ("kind: Deployment\n", "no desired spec found"),
        (configmap(GOOD).replace("|", ""), 'must hold text: add "|"'),
        (configmap(GOOD) + "  workers.yaml: x\n", "is given twice"),
    ],
)
def test_a_file_without_a_usable_spec_does_not_pass(offline, text, cause):
    assert cause in offline("validate", "-", stdin=text, status=3).stdout


def test_a_missing_file_is_an_error_and_the_others_are_still_checked(offline, tmp_path):
    (tmp_path / "good").write_text(GOOD)
    output = offline("validate", "gone", "good", "-o", "json", status=3).json
    assert output["errors"] == [
        {"file": "gone", "line": None, "message": "cannot be read (No such file or directory)"}
    ]
    assert [spec["file"] for spec in output["specs"]] == ["good"]


def test_replicas_outside_the_bounds_is_a_warning_since_the_cluster_may_autoscale(offline):
    output = offline("validate", "-", stdin=spec_text(gpu=(9, 1, 2)), status=0).stdout
    assert "<stdin>:2: warning: replicas 9" in output


def test_it_does_not_load_the_kubernetes_client():
    command = [sys.executable, "-X", "importtime", "-m", "reconciler", "validate", "-"]
    text = pair({"gpu": (2, 2, 4)}, GOOD)
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "yaml" in imported
    assert not imported & {"kubernetes", "urllib3", "prometheus_client"}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(28)
)
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(5000))
HOSTILE = {
    "oversized": ("#" * 20_000_000, "larger than 1 MiB"),
    "deep lists": ("[" * 1_000_000, "nested more than 64 deep"),
    "deep blocks": ("- " * 500_000, "nested more than 64 deep"),
    "deep aliases": (CHAIN, "nested more than 64 deep"),
    "doubling aliases": (LAUGHS, "aliases expanded"),
    "doubling merges": (MERGES, "aliases expanded"),
    "doubling aliases in a manifest": ("kind: ConfigMap\n" + LAUGHS, "aliases expanded"),
    "wide": ("[" + "a," * 500_000 + "]", "more than 250,000 values"),
    "all keys unknown": (
        "workerGroupSpecs:\n" + "".join(f"k{n}: 1\n" for n in range(90_000)),
        "gave up after 1,000",
    ),
    "one long key, many aliases": (
        "? &k " + "K" * 500_000 + "\n: 1\n" + "*k : 1\n" * 70_000,
        "aliases expanded",
    ),
    "one long count, many aliases": (
        "workerGroupSpecs:\n- replicas: &n " + "1" * 900_000 + "\n- replicas: *n" * 999,
        "aliases expanded",
    ),
    "blank lines": ("\n" * 1_000_000, "the spec is empty"),
}


@pytest.mark.parametrize(("text", "cause"), HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_spec_is_refused_under_caps_on_memory_and_work(text, cause):
    command = [RAYDRIFT, "validate", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        resource.prlimit(run.pid, resource.RLIMIT_AS, (256 << 20, 256 << 20))
        resource.prlimit(run.pid, resource.RLIMIT_CPU, (30, 30))  # against a blow-up, not slowness
        output, _ = run.communicate(text)
    assert run.returncode == 3
    assert cause in output


def peak_memory(text):
    tracemalloc.start()
    try:
        verdict = check_files({"file": text})
        return verdict, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["Deployment", "ConfigMap"])
def test_no_memory_is_kept_for_unrelated_documents(kind):
    values = "".join(f"  key{number}: value\n" for number in range(200))
    text = configmap(GOOD) + f"---\nkind: {kind}\nmetadata: {{name: x}}\ndata:\n{values}" * 200
    verdict, peak = peak_memory(text)
    assert len(verdict.specs) == 1
    assert verdict.errors == []
    assert peak < len(text)  # their trees would take some thirty times that


SMALL, LARGE = {"gpu": (1, 1, 2)}, {"gpu": (8, 1, 8)}
EIGHT = spec_text(gpu=(8, None, None))


def test_strict_fails_on_a_warning(offline):
    text = pair(SMALL, spec_text(gpu=(2, None, None)))
    assert "service-disagrees" in offline("validate", "-", stdin=text, status=0).stdout
    output = offline("validate", "--strict", "-", "-o", "json", stdin=text, status=3).json
    assert output["valid"] is False
    assert output["errors"] == []
    assert len(output["warnings"]) == 1


def test_a_services_own_counts_are_a_spec_with_the_line_of_each_group(offline):
    text = pair({"gpu": (3, 1, 1)}, None, annotations={"raydrift.io/source": "rayservice"})
    output = offline("validate", "-", "-o", "json", stdin=text, status=0).json
    (spec,), (warning,) = output["specs"], output["warnings"]
    assert spec["rayService"] == "llm"
    assert spec["workerGroupSpecs"][0]["replicas"] == 3
    assert "groupName: gpu" in text.splitlines()[warning["line"] - 1]


def test_each_folder_of_an_environment_is_paired_by_itself(offline, tmp_path):
    for folder, groups in (("staging", SMALL), ("prod", LARGE)):
        (tmp_path / "deploy" / folder).mkdir(parents=True)
        (tmp_path / "deploy" / folder / "llm.yaml").write_text(pair(groups, None))
        spec = spec_text(gpu=(groups["gpu"][0], None, None))
        (tmp_path / "deploy" / folder / "cm.yaml").write_text(configmap_text(spec))
    assert "2 specs checked" in offline("validate", "--strict", "deploy", status=0).stdout
    crossed = offline("validate", "deploy/staging/llm.yaml", "deploy/prod/cm.yaml", status=3)
    assert crossed.stdout.startswith("deploy/prod/cm.yaml:")
    (tmp_path / "empty").mkdir()
    assert "empty: error: no desired spec found" in offline("validate", "empty", status=3).stdout


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (pair(SMALL, EIGHT, labels={}), "an error once RayService llm is managed"),
        (pair(LARGE, EIGHT, labels={"raydrift.io/enabled": "True"}), 'only "true" opts in'),
        (pair(LARGE, EIGHT) + configmap_text(EIGHT), "llm-workers is given twice"),
        (pair(LARGE, EIGHT).replace("kind: RayService", "kind: Rayservice"), "write RayService"),
        (pair(LARGE, EIGHT, enableIntreeAutoscaling=True), "write enableInTreeAutoscaling"),
        (pair(LARGE, EIGHT, "LLM"), "takes no such name"),
        (pair(LARGE, None) + configmap_text(EIGHT, "big-llm-workers-2g4k5m6t7b"), "not in these"),
        (pair(LARGE, None, "a-b") + configmap_text(EIGHT, "b-a-workers"), "not in these"),
    ],
    ids=[
        "not managed",
        "label",
        "repeat",
        "kind",
        "key",
        "name",
        "another's ConfigMap",
        "same words",
    ],
)
def test_what_only_may_be_a_mistake_is_a_warning(text, warning):
    verdict = check_files({"f": text})
    assert verdict.errors == []
    assert warning in "".join(map(str, verdict.warnings))
    assert "Kustomize" not in "".join(map(str, verdict.warnings))


@pytest.mark.parametrize(
    ("service", "annotation", "name"),
    [
        ("prod-llm", None, "prod-llm-workers-2g4k5m6t7b"),
        ("llm-prod", None, "llm-workers-prod-2g4k5m6t7b"),
        ("prod-llm", "counts", "prod-counts-2g4k5m6t7b"),
    ],
)
def test_a_generated_name_is_recognised_under_a_prefix_or_suffix(service, annotation, name):
    annotations = {"raydrift.io/configmap": annotation} if annotation else {}
    text = pair(LARGE, None, service, annotations=annotations) + configmap_text(EIGHT, name)
    (error,) = check_files({"f": text}).errors
    assert f"there is {name}, which Kustomize" in str(error)


def test_a_labelled_spec_under_another_key_is_checked_without_its_service():
    broken = """---
kind: ConfigMap
metadata: {name: chat-workers, labels: {raydrift.io/enabled: "true"}}
data: {spec.yaml: "- {groupName: gpu, replicas: two}"}
"""
    assert "chat-workers" in str(check_files({"f": pair(LARGE, EIGHT) + broken}).errors[0])


SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  password: "
ANNOTATED = "apiVersion: ray.io/v1\nkind: RayService\nmetadata:\n  name: a\n  annotations:\n"


@pytest.mark.parametrize(
    "text",
    [
        *(
            SECRET + value
            for value in ("*s3cr3t", "!s3cr3t!a b", "@s3cr3t", '"\\s3cr3t"', "{s3cr3t", "|s3cr3t")
        ),
        "s3cr3t: a\n",
        "s3cr3t=a\n",
        "kind: ConfigMap\nmetadata: {name: a}\ndata: {users: 's3cr3t: admin'}",
        ANNOTATED + "    raydrift.io/mode: observe\n    pin: 3333\n",
    ],
)
@pytest.mark.parametrize("command", [("validate", "-"), ("diff", "-f", "-")])
def test_no_error_quotes_a_value_that_is_not_ours(offline, command, text):
    result = offline(*command, stdin=text)
    assert result.status in {3, 4}
    assert not {"s3cr3t", "3333"} & set(re.findall(r"\w+", result.stdout + result.stderr))
