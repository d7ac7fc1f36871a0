"""What a Serve config needs, and which ones `validate` refuses."""

from typing import NamedTuple

import pytest
import yaml

from reconciler.controller.validation import judge
from reconciler.spec.inventory import Inventory
from reconciler.spec.serve import least_need

ONE_GPU = {"ray_actor_options": {"num_gpus": 1}}
SIX_DEVICES = {"tensor_parallel_size": 2, "pipeline_parallel_size": 3}
HALF = {"GPU": 0.5, "CPU": 1}


class Need(NamedTuple):
    gpus: float
    cpus: float = 0
    deployment: dict | None = None
    model: dict | None = None  # of Serve LLM
    capacity: float | None = None


@pytest.mark.parametrize(
    Need._fields,
    [
        Need(deployment=ONE_GPU | {"num_replicas": 4}, gpus=4),
        Need(deployment=ONE_GPU, gpus=0),  # its code may scale it to zero
        Need(deployment=ONE_GPU | {"num_replicas": 4}, capacity=50, gpus=2),
        Need(deployment=ONE_GPU | {"num_replicas": 5}, capacity=50, gpus=3),
        Need(deployment=ONE_GPU | {"num_replicas": 4}, capacity=1, gpus=1),
        Need(deployment=ONE_GPU | {"num_replicas": 4}, capacity=0, gpus=0),
        Need(deployment={"num_replicas": 2, "placement_group_bundles": [HALF] * 3}, gpus=3, cpus=6),
        Need(model={}, gpus=1),
        Need(model={"deployment_config": {"autoscaling_config": {"min_replicas": 2}}}, gpus=2),
        Need(model={"deployment_config": {"autoscaling_config": {"min_replicas": 0}}}, gpus=0),
        Need(model={"deployment_config": {"num_replicas": "auto"}}, gpus=1),
        Need(model={"deployment_config": {"num_replicas": 4}}, capacity=50, gpus=2),
        Need(model={"engine_kwargs": SIX_DEVICES}, gpus=6),
        Need(model={"engine_kwargs": SIX_DEVICES, "resources_per_bundle": HALF}, gpus=3, cpus=6),
        Need(model={"placement_group_config": {"bundles": [HALF]}}, gpus=0.5, cpus=1),
        Need(model={"placement_group_config": {"bundle_per_worker": {"CPU": 2}}}, gpus=0, cpus=2),
        Need(model={"accelerator_config": {"kind": "cpu"}}, gpus=0),
        Need(model={"accelerator_type": "TPU-V6E"}, gpus=0),
    ],
)
def test_the_least_that_serve_needs(gpus, cpus, deployment, model, capacity):
    models = [] if model is None else [model | {"model_loading_config": {"model_id": "m"}}]
    application = {"deployments": [deployment], "args": {"llm_configs": [*models, "model.yaml"]}}
    config = {"applications": [application], "target_capacity": capacity}
    assert least_need(yaml.safe_dump(config)) == (cpus, gpus)


@pytest.mark.parametrize(
    ("keys", "gpus"), [("<<: *usual, num_replicas: 2", 2), ("num_replicas: 2, <<: *usual", 4)]
)
def test_the_later_of_a_key_and_a_merge_wins_as_in_kuberay(keys, gpus):
    usual = "usual: &usual {num_replicas: 4, ray_actor_options: {num_gpus: 1}}\n"
    assert least_need(usual + f"applications: [{{deployments: [{{{keys}}}]}}]").gpus == gpus


def errors_in(text):
    inventory = Inventory()
    inventory.add("file", text)
    return [str(each) for each in judge(inventory).errors]


SERVICE = """\
kind: RayService
metadata:
  name: llm
  annotations: {raydrift.io/source: rayservice}
spec:
  rayClusterConfig: {workerGroupSpecs: [{groupName: gpu}]}
  serveConfigV2: |
"""


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        (["applications:", "  - name: hunter2", "   import_path: a:b"], 10, "broken YAML"),
        (["applications:", "  - import_path: *hunter2"], 9, "an alias has no"),
        (["hunter2"], 8, "a list under applications"),
        (["applications:", "  import_path: hunter2"], 9, "a list under applications"),
        (["applications:", "  - importPath: hunter2"], 9, "an import_path"),
        (["applications:", *["  - {name: hunter2, import_path: a}"] * 2], 10, "a different name"),
    ],
)
def test_a_config_that_cannot_be_deployed_is_an_error_at_its_line(lines, line, cause):
    (error,) = errors_in(SERVICE + "".join(f"    {each}\n" for each in lines))
    assert error.startswith(f"file:{line}: RayService llm: serveConfigV2: ")
    assert cause in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    "config", ["", "applications: []", '{"applications": [{"import_path": "a"}]}']
)
def test_other_configs_pass(config):
    assert errors_in(f"{SERVICE}    {config}\n") == []


def test_an_error_in_a_secret_gives_only_its_place():
    (error,) = errors_in("kind: Secret\nstringData:\n  password: *hunter2\n")
    assert error.startswith("file:3: ")
    assert "hunter2" not in error
