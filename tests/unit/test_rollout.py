"""Which changes to a RayService start a new cluster, and what a pod counts as."""

import copy
from typing import NamedTuple

import pytest

from reconciler.base.errors import UsageError
from reconciler.observe.decode_layout import decode_layout
from reconciler.observe.rollout import rollout
from reconciler.spec.selector import matcher
from tests.lab.namespace import cluster_spec, worker_group

GROUP = ("workerGroupSpecs", 0)
POD = (*GROUP, "template", "spec")
RAY = (*POD, "containers", 0)
LIVE = cluster_spec([worker_group("gpu", (1, 1, 1), numOfHosts=1, scaleStrategy={})])
LIVE["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["ports"] = [
    {"containerPort": 80, "protocol": "TCP"}
]


def changed(path, value):
    config = inner = copy.deepcopy(LIVE)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return {"rayClusterConfig": config}


class Edit(NamedTuple):
    path: tuple
    value: object
    kind: str | None  # of the rollout
    version: str | None = None  # KubeRay's


@pytest.mark.parametrize(
    Edit._fields,
    [
        Edit(path=(*GROUP, "replicas"), value=5, kind=None),
        Edit(path=(*GROUP, "maxReplicas"), value=5, kind="roll"),
        Edit(path=(*GROUP, "maxReplicas"), value=5, version="v1.2.2", kind=None),
        Edit(path=(*POD, "tolerations"), value=[{"key": "a"}], version="v1.5.1", kind="roll"),
        Edit(path=(*POD, "tolerations"), value=[{"key": "a"}], version="v1.5.2", kind=None),
        Edit(path=(*POD, "tolerations"), value=[{"key": "a"}], version="nightly", kind=None),
        Edit(path=(*RAY, "ports"), value=[{"containerPort": 80}], version="v1.7.0", kind=None),
        Edit(path=(*RAY, "resources", "limits", "cpu"), value="4000m", version="v1.7.0", kind=None),
        Edit(path=(*RAY, "env"), value=[], version="v1.7.0", kind=None),
        Edit(path=(*RAY, "image"), value="ray:next", version="v1.7.0", kind="roll"),
        Edit(path=(*GROUP, "numOfHosts"), value=2, version="v1.7.0", kind="roll"),
        Edit(
            path=(*GROUP, "template", "metadata"),
            value={"labels": {"replicas": "a"}},
            version="v1.7.0",
            kind="roll",
        ),
        Edit(
            path=GROUP[:1],
            value=[*LIVE["workerGroupSpecs"], {"groupName": "b"}],
            version="v1.7.0",
            kind="append",
        ),
        Edit(
            path=GROUP[:1],
            value=[{"groupName": "b"}, *LIVE["workerGroupSpecs"]],
            version="v1.7.0",
            kind="roll",
        ),
        Edit(path=GROUP[:1], value=[], version="v1.7.0", kind="roll"),
    ],
)
def test_it_follows_kuberays_hash(path, value, version, kind):
    proposal = rollout({"rayClusterConfig": LIVE}, changed(path, value), version)
    assert (proposal and proposal.rollout) == kind


def test_with_rolls_off_it_names_what_will_not_arrive():
    proposed = changed((*RAY, "image"), "ray:next") | {"upgradeStrategy": {"type": "None"}}
    proposal = rollout({"rayClusterConfig": LIVE}, proposed, "v1.7.0")
    assert proposal.rollout == "blocked"
    assert proposal.fields == ("workerGroupSpecs[0].template.spec.containers[0].image",)


@pytest.mark.parametrize(
    ("resource", "counted", "as_ray_gpus"),
    [
        ("nvidia.com/gpu", 4, 4),
        ("google.com/tpu", 4, 0),
        ("aws.amazon.com/neuron", 4, 0),
        ("aws.amazon.com/neuroncore", 4, 0),
        ("vpc.amazonaws.com/efa", 0, 0),
    ],
)
def test_tpus_and_neuron_devices_count_as_gpus(resource, counted, as_ray_gpus):
    config = changed((*RAY, "resources"), {"limits": {resource: 4}})["rayClusterConfig"]
    (group,) = decode_layout(config).groups
    assert (group.gpus_per_pod, group.offer.gpus) == (counted, as_ray_gpus)


@pytest.mark.parametrize("selector", ["a=b=c", "a in b", "a,,b", "a in (b"])
def test_a_selector_that_cannot_be_read_is_wrong_usage(selector):
    with pytest.raises(UsageError):
        matcher(selector)
