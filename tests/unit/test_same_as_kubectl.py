"""A manifest means what it means to kubectl.

`MANIFEST_SEED` and `MANIFEST_FILES` change the random files and their number.
"""

import json
import os

import pytest

from reconciler.observe.files import read_paths
from tests.lab.manifest_cases import Maker
from tests.lab.process import clean_environment, run
from tests.lab.tools import tool

FIRST_SEED = int(os.environ.get("MANIFEST_SEED", "0"))
FILES = int(os.environ.get("MANIFEST_FILES", "1000"))
HEAD = "apiVersion: ray.io/v1\nkind: RayService\nmetadata: {name: llm}\n"


def read_by_kubectl(folder):
    """Each service's namespace and spec, by its name."""
    command = [tool("kubectl"), "annotate", "--local", "-f", folder, "none-", "-o", "json"]
    output = run(*command, env=clean_environment(folder.parent, KUBECONFIG=os.devnull)).stdout
    objects = json.loads("[" + output.replace("\n}\n{", "\n},{") + "]", parse_int=as_in_go)
    return {
        each["metadata"]["name"]: (each["metadata"].get("namespace"), without_nulls(each["spec"]))
        for each in objects
    }


def as_in_go(digits):
    return int(digits) if abs(int(digits)) < 2**63 else float(digits)


def without_nulls(value):
    """The API server drops them."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [without_nulls(each) for each in value if each is not None]
    return value


def assert_same(folder):
    expected, inventory = read_by_kubectl(folder), read_paths([str(folder)])
    assert inventory.errors == []
    assert {each.name for each in inventory.services} == set(expected)
    for each in inventory.services:
        # As JSON, since to Python 1, 1.0 and True are equal.
        ours = json.dumps((each.namespace, each.raw["spec"]), sort_keys=True)
        assert ours == json.dumps(expected[each.name], sort_keys=True), each.file
    return len(expected)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "manifests").mkdir()
    return tmp_path / "manifests"


def test_random_files_are_read_as_kubectl_reads_them(folder):
    for seed in range(FIRST_SEED, FIRST_SEED + FILES):
        (folder / f"{seed}.yaml").write_bytes(Maker(seed).file())
    assert assert_same(folder) > FILES


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "spec:\n  x: |\n    no final newline",
        "&a {apiVersion: ray.io/v1, kind: RayService, metadata: {name: llm}, spec: {x: 1}}",
        "---\n{apiVersion: ray.io/v1, kind: RayService, metadata: {name: llm}, spec: {x: 010}}",
        HEAD + "spec: {x: &a [&a inner], z: *a}\n",
        HEAD + "spec: {x: " + "[" * 100 + "]" * 100 + "}\n",
        HEAD.replace("kind: ", "kind: >-\n  ") + "spec: {}\n",
    ],
    ids=["final newline", "anchor on top", "flow", "anchor inside", "deep", "folded kind"],
)
def test_a_rare_layout_is_read_as_kubectl_reads_it(folder, text):
    (folder / "llm.yaml").write_text(text)
    assert assert_same(folder) == 1
