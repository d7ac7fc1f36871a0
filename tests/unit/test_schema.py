import json
from pathlib import Path

import jsonschema
import pytest

import reconciler.spec
from reconciler.model.counts import MAX_COUNT
from reconciler.spec.reader import GROUP_KEYS, MAX_GROUPS, read_spec
from tests.lab.crds import load_crds, schema_at
from tests.lab.tools import ROOT

SCHEMA = json.loads((Path(reconciler.spec.__file__).parent / "workers.schema.json").read_text())
NEWEST_CRDS = ROOT.parent / "shared" / "kuberay-crds" / "v1.7.0"
VALUES = [0, 1, 2.0, MAX_COUNT, MAX_COUNT + 1, -1, 1.5, None, True, "many", [], {}]
DOCUMENTS = [
    {},
    [],
    {"workerGroupSpecs": []},
    {"workerGroupSpecs": {}},
    {"workerGroupSpecs": [{}]},
    {"workerGroupSpecs": [{"groupName": ""}]},
    {"workerGroupSpecs": [{"groupName": "a"}], "other": 1},
    *(
        {"workerGroupSpecs": [{"groupName": f"g{n}"} for n in range(count)]}
        for count in (MAX_GROUPS, MAX_GROUPS + 1)
    ),
    *(
        {"workerGroupSpecs": [{"groupName": "a", key: value}]}
        for key in [*GROUP_KEYS[1:], "other"]
        for value in VALUES
    ),
]


def test_the_schema_has_the_keys_of_the_reader():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert set(SCHEMA["properties"]["workerGroupSpecs"]["items"]["properties"]) == set(GROUP_KEYS)


def test_the_schema_and_the_reader_agree_on_what_is_valid():
    validator = jsonschema.Draft7Validator(SCHEMA)
    for document in DOCUMENTS:
        accepted = not read_spec(json.dumps(document), "spec").errors
        assert validator.is_valid(document) == accepted, document


@pytest.mark.skipif(not NEWEST_CRDS.exists(), reason="needs KubeRay's CRDs in ../shared")
def test_the_reader_knows_every_key_of_a_kuberay_worker_group():
    group = schema_at(load_crds(NEWEST_CRDS), "RayCluster.spec.workerGroupSpecs")["items"]
    assert set(group["properties"]) == set(GROUP_KEYS)
