"""Applying what `adopt` prints destroys nothing."""

import json
import subprocess

import pytest
import yaml

from tests.lab.namespace import ENABLED, spec_text
from tests.lab.unmanaged import LIVE, unmanaged

SPEC = {"workers.yaml": spec_text(gpu=(1, 1, 4))}
OWNER = {"apiVersion": "v1", "kind": "Secret", "name": "boss", "uid": "1"}
# For each service: its ConfigMap's metadata and body, and what the refusal must name.
TAKEN = {
    "unrelated": ({"labels": {}}, {"data": {"MODEL_PATH": "hunter2"}}, 'key "MODEL_PATH"'),
    "beside": ({}, {"data": SPEC | {"TOKEN": "hunter2"}}, 'key "TOKEN"'),
    "elsewhere": ({}, {"data": {"spec.yml": SPEC["workers.yaml"]}}, 'key "spec.yml"'),
    "binary": ({}, {"data": SPEC, "binaryData": {"blob": "aHVudGVyMg=="}}, 'key "blob"'),
    "labelled": ({"labels": ENABLED | {"team": "hunter2"}}, {"data": SPEC}, 'label "team"'),
    "annotated": ({"annotations": {"note": "hunter2"}}, {"data": SPEC}, 'annotation "note"'),
    "finalized": ({"finalizers": ["a.b/keep"]}, {"data": SPEC}, 'finalizer "a.b/keep"'),
    "owned": ({"ownerReferences": [OWNER]}, {"data": SPEC}, 'owner "Secret/boss"'),
    "immutable": ({}, {"data": SPEC, "immutable": True}, "it is immutable"),
    "foreign": ({"labels": {}}, {"data": {"workers.yaml": "queue: hunter2"}}, "another program's"),
    "lookalike": ({"labels": {}}, {"data": SPEC}, "another program's"),
}


@pytest.mark.parametrize("options", [[], ["--output-dir=out"]], ids=["stream", "folder"])
def test_a_configmap_that_holds_anything_else_is_refused(ns, raydrift, options):
    for name, (meta, body, _) in TAKEN.items():
        unmanaged(ns, name)
        meta = {"labels": ENABLED} | meta  # noqa: PLW2901
        ns.plane.create(ns.manifest("v1", "ConfigMap", f"{name}-workers", meta, **body))
    result = raydrift("adopt", *TAKEN, *options, status=3)
    assert result.stdout == ""
    assert not (raydrift.home / "out").exists()
    assert "hunter2" not in result.stderr
    refusals = result.message("failed").split(f"RayService {ns.name}/")[1:]
    by_name = {refusal.split()[0]: refusal for refusal in refusals}
    for name, (_, _, cause) in TAKEN.items():
        assert cause in by_name[name]


def test_the_spec_in_a_refusal_is_the_live_one(ns, raydrift):
    unmanaged(ns, "llm", labels=ENABLED)
    ns.configmap("llm-workers", "/models", key="MODEL_PATH", labelled=False)
    spec = raydrift("adopt", "llm", status=3).message("failed").partition("yourself: ")[2]
    ns.patch("ConfigMap", "llm-workers", {"data": {"workers.yaml": spec}})
    assert raydrift("run", status=0).summary["in_sync"] == 1


@pytest.mark.parametrize("how", [[], ["--server-side"]], ids=["client", "server"])
def test_a_configmap_with_only_a_spec_is_replaced(ns, raydrift, as_account, how):
    for name, labels, text in (("broken", ENABLED, "["), ("plain", {}, SPEC["workers.yaml"])):
        unmanaged(ns, name, labels=ENABLED)
        meta, data = {"labels": labels}, {"workers.yaml": text}
        old = ns.manifest("v1", "ConfigMap", f"{name}-workers", meta, data=data)
        ns.plane.kubectl("apply", *how, "-f", "-", stdin=json.dumps(old))
    resources = ("rayservices.ray.io", "rayclusters.ray.io", "configmaps")
    lister = as_account({resource: ["list"] for resource in resources})
    printed = raydrift("adopt", "broken", "plain", KUBECONFIG=lister, status=0).stdout
    ns.plane.kubectl("apply", *how, "-f", "-", stdin=printed)
    assert [each["data"] for each in ns.all("ConfigMap")] == [
        {"workers.yaml": spec_text(**LIVE)}
    ] * 2


def test_a_manifest_that_is_cut_off_has_no_name_to_be_applied_under(ns, raydrift):
    unmanaged(ns, "llm")
    printed = raydrift("adopt", "llm", status=0).stdout.rstrip()

    def name_in(text):
        try:
            return yaml.safe_load(text)["metadata"]["name"]
        except (yaml.YAMLError, KeyError, TypeError):
            return None

    assert name_in(printed) == "llm-workers"
    assert {name_in(printed[:end]) for end in range(len(printed))} == {None}


def test_a_script_that_is_cut_off_runs_nothing(ns, raydrift):
    unmanaged(ns, "llm")
    printed = raydrift("adopt", "llm", "--source=rayservice", status=0).stdout.rstrip()

    def commands_run(script):
        script = f'kubectl() {{ echo "$1"; }}\n{script}'
        done = subprocess.run(
            ["/bin/sh"],
            input=script,
            env={"PATH": "/none"},
            capture_output=True,
            text=True,
            check=False,
        )
        return done.stdout

    assert commands_run(printed) == "annotate\nlabel\n"
    assert {commands_run(printed[:end]) for end in range(len(printed))} == {""}
