"""Which changes to a RayService start a new cluster, and what a pod counts as."""

import copy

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


@pytest.mark.parametrize(
    ("path", "value", "version", "kind"),
    [
        ((*GROUP, "replicas"), 5, None, None),
        ((*GROUP, "maxReplicas"), 5, None, "roll"),
        ((*GROUP, "maxReplicas"), 5, "v1.2.2", None),
        ((*POD, "tolerations"), [{"key": "a"}], "v1.5.1", "roll"),
        ((*POD, "tolerations"), [{"key": "a"}], "v1.5.2", None),
        ((*POD, "tolerations"), [{"key": "a"}], "nightly", None),
        ((*RAY, "ports"), [{"containerPort": 80}], "v1.7.0", None),
        ((*RAY, "resources", "limits", "cpu"), "4000m", "v1.7.0", None),
        ((*RAY, "env"), [], "v1.7.0", None),
        ((*RAY, "image"), "ray:next", "v1.7.0", "roll"),
        ((*GROUP, "numOfHosts"), 2, "v1.7.0", "roll"),
        ((*GROUP, "template", "metadata"), {"labels": {"replicas": "a"}}, "v1.7.0", "roll"),
        (GROUP[:1], [*LIVE["workerGroupSpecs"], {"groupName": "b"}], "v1.7.0", "append"),
        (GROUP[:1], [{"groupName": "b"}, *LIVE["workerGroupSpecs"]], "v1.7.0", "roll"),
        (GROUP[:1], [], "v1.7.0", "roll"),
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
