"""In a folder, an unrelated file never fails a command, and one of ours is never passed over."""

import json

import pytest
import yaml

from reconciler.controller.validation import judge
from reconciler.observe.files import read_paths
from tests.lab import shapes

SERVICE, CONFIGMAP = shapes.service("llm"), shapes.configmap("llm-workers")
AS_JSON = json.dumps(yaml.safe_load(shapes.service("chat")))
PADDING = 33 * 1024 * 1024


@pytest.fixture
def beside(tmp_path):
    """Reads a folder with a valid service and one more file."""

    def read(text, name="other.json", encoding="utf-8"):
        (tmp_path / "llm.yaml").write_text(f"{SERVICE}---\n{CONFIGMAP}")
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_paths([str(tmp_path)])

    return read


def test_a_large_tokenizer_is_passed_over(beside, offline):
    words = '"kind": 1, "ConfigMap": 2, "apiVersion": 3, "workergroup": 4, "RayService": 5'
    beside('{"vocab": {' + '"token": 0, ' * (41_000_000 // 12) + words + "}}", "tokenizer.json")
    assert "1 spec checked" in offline("validate", "--strict", ".", status=0).stdout


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"rows": [{"kind": "cat"}] * 100_000}),
        json.dumps({"rows": [{"kind": "ConfigMap"}] * 100_000}),
        '{"kind": "cat"}\n{"kind": "dog"}\n',
        '{"a": {"kind": "cat"}, // a comment\n}',
        '{"a": ' * 300 + '{"kind": 1}' + "}" * 300,
        '{"kind": "cat", "items": [1, "two", [3]]}',
        "kind: Deployment\nspec:\n{{ toYaml .Values | indent 2 }}\n",
        "kind: \x00\x01\x02",
        "- {op: add, path: /metadata/labels/a, value: {kind: RayService}}\n",
        "labels: {raydrift.io/enabled: 'true'}\n",
        "metadata:\n  labels: {raydrift.io/enabled: 'true'}\n",
    ],
    ids=range(11),
)
def test_an_unrelated_file_changes_nothing(beside, text):
    inventory = beside(text)
    verdict = judge(inventory)
    assert verdict.errors == []
    assert verdict.warnings == []
    assert inventory.strays == []


def test_an_unrelated_configmap_beside_a_bare_spec_is_no_spec(tmp_path):
    (tmp_path / "workers.yaml").write_text(shapes.SPEC)
    (tmp_path / "log.yaml").write_text(shapes.configmap("log", spec="debug", key="level"))
    assert judge(read_paths([str(tmp_path)])).errors == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("ours", [SERVICE, shapes.SPEC], ids=["service", "bare spec"])
def test_a_large_file_that_ends_with_something_of_ours_is_an_error(beside, ours, encoding):
    (error,) = beside("#" * PADDING + "\n" + ours, "other.yaml", encoding).errors
    assert "other.yaml: cannot be read (larger than 32 MiB" in str(error)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (SERVICE + "  oops: [\n", 5, "broken YAML"),
        (f"// exported\n{AS_JSON}", 1, "comments start with"),
        (f"{AS_JSON}\n{AS_JSON}\n{AS_JSON[:-1]}", 3, "broken YAML"),
        (f"[{AS_JSON}]", 1, "no bare list"),
        ("kind: ConfigMap\ndata: {sizes: [\n", 2, "broken YAML"),
    ],
    ids=["YAML", "comment", "JSON stream", "bare list", "any ConfigMap"],
)
def test_a_broken_file_of_ours_is_an_error_at_its_line(beside, text, line, cause):
    (error,) = beside(text).errors
    assert error.diagnostic.line == line
    assert cause in error.diagnostic.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SERVICE.replace("kind: RayService\n", ""), "no kind"),
        (SERVICE + "items: []\n", "with items as a List"),
        (f"{SERVICE}---\n{CONFIGMAP}".replace("\n", "\r"), "kubectl passes over"),
        (f"{SERVICE}...\n{CONFIGMAP}", "kubectl passes over"),
    ],
    ids=["no kind", "items", "CR", "document end"],
)
def test_what_kubectl_would_not_deliver_is_named(beside, text, cause):
    (warning,) = beside(text, "other.yaml").warnings
    assert cause in str(warning)


@pytest.mark.parametrize(
    "layout",
    ['{"kind": "List", "items": [ITEMS]}', "kind: List\nitems: [ITEMS]"],
    ids=["JSON", "YAML"],
)
def test_a_list_may_hold_more_values_than_a_spec(beside, layout):
    item = yaml.safe_load(shapes.service("NAME")) | {"status": {"many": [0] * 400}}
    one = json.dumps(item)
    items = ",\n".join(one.replace("NAME", f"s{n}") for n in range(700))
    inventory = beside(layout.replace("ITEMS", items))
    assert inventory.errors == []
    assert len(inventory.services) == 701


def test_the_services_of_a_list_inside_a_list_are_checked(beside):
    (inner,) = shapes.as_list([shapes.service("chat")]).values()
    (outer,) = shapes.as_list([inner]).values()
    assert [each.name for each in beside(outer).services] == ["llm", "chat"]


def test_a_spec_that_is_merged_in_or_given_twice_is_the_one_that_kubectl_stores(beside):
    head = "kind: ConfigMap\nmetadata: {name: a}\ndata:\n  workers.yaml: replaced\n"
    for last in (
        f"<<: {{workers.yaml: '{shapes.ONE_LINE_SPEC}'}}",
        f"workers.yaml: '{shapes.ONE_LINE_SPEC}'",
    ):
        _, configmap = beside(f"{head}  {last}\n").configmaps
        assert configmap.read().spec.groups[0].counts == {"replicas": 2}
