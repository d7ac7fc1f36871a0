"""Which changes to a RayService start a new cluster, and what a pod counts as."""

import copy
import math
from typing import NamedTuple

import pytest

from reconciler.base.errors import UsageError
from reconciler.model.snapshot import Role
from reconciler.observe.decode_layout import decode_layout
from reconciler.observe.kuberay.applying import Application
from reconciler.observe.kuberay.hashing import HASH_ANNOTATION, digest, hashed
from reconciler.observe.kuberay.quantity import printed
from reconciler.observe.kuberay.schema import stored
from reconciler.observe.kuberay.structs import Structs, round_trip, version_of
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


SAME, NEXT = {"rayClusterConfig": LIVE}, changed((*RAY, "image"), "ray:next")
OFF, ON = ({"upgradeStrategy": {"type": kind}} for kind in ("None", "NewCluster"))


def cluster(made_from=SAME, version="v1.7.0", now=None):
    structs = Structs(version_of(version), with_defaults=True)
    annotations = {HASH_ANNOTATION: digest(hashed(made_from["rayClusterConfig"], structs))}
    annotations |= {"ray.io/kuberay-version": version} if version else {}
    return {
        "metadata": {"annotations": annotations},
        "spec": (now or made_from)["rayClusterConfig"],
    }


def foresee(proposed, live=SAME, active=None, pending=None, bare=None, last=None):
    live, proposed, bare, last = (each and {"spec": each} for each in (live, proposed, bare, last))
    clusters = {Role.ACTIVE: active or cluster()} | ({Role.PENDING: pending} if pending else {})
    return rollout(Application(live, proposed, bare, last, has_defaults=False), clusters)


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
        Edit(path=(*POD, "securityContext"), value={}, version="v1.2.0", kind="roll"),
        Edit(path=(*POD, "hostNetwork"), value=False, version="v1.3.2", kind=None),
        Edit(path=(*POD, "hostUsers"), value=False, version="v1.3.2", kind="roll"),
        Edit(path=("suspend",), value=False, version="v1.6.2", kind="roll"),
        Edit(path=("suspend",), value=False, version="v1.7.0", kind=None),
        Edit(path=(*GROUP, "labels"), value={"a": "b"}, version="v1.4.2", kind=None),
        Edit(path=(*GROUP, "labels"), value={"a": "b"}, version="v1.5.0", kind="roll"),
        Edit(path=(*POD, "volumes"), value="of the wrong type", version="v1.7.0", kind="roll"),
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
    proposal = foresee(changed(path, value), active=cluster(version=version))
    assert (proposal and proposal.rollout) == kind


def test_with_rolls_off_it_names_what_will_not_arrive():
    proposed = changed((*RAY, "image"), "ray:next") | {"upgradeStrategy": {"type": "None"}}
    proposal = foresee(proposed)
    assert proposal.rollout == "blocked"
    assert proposal.fields == ("workerGroupSpecs[0].template.spec.containers[0].image",)


INCREMENTAL = {"upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade"}}
EDITED = changed(("rayVersion",), "edited")


class History(NamedTuple):
    proposed: dict
    live: dict = SAME
    active: dict | None = None
    pending: dict | None = None
    bare: dict | None = None  # the manifest without the keys that an apply may keep
    last: dict | None = None  # the manifest that was applied last


HISTORIES = {
    "the cluster was edited": (History(proposed=SAME, active=cluster(now=EDITED)), None),
    "rolls are turned on": (History(proposed=NEXT | ON, live=NEXT | OFF), "roll"),
    "they stay off": (History(proposed=NEXT | OFF, live=NEXT | OFF), "blocked"),
    "only the hash knows": (
        History(proposed=SAME, live=NEXT | OFF, active=cluster(now=EDITED)),
        None,
    ),
    "not even the hash knows": (
        History(proposed=NEXT | ON, live=NEXT | OFF, active=cluster(now=NEXT)),
        "may roll",
    ),
    "a roll is under way": (History(proposed=NEXT, live=NEXT, pending=cluster(NEXT)), None),
    "it is reverted": (History(proposed=SAME, live=NEXT, pending=cluster(NEXT)), "roll"),
    "an incremental one is reverted": (
        History(proposed=SAME | INCREMENTAL, live=NEXT | INCREMENTAL, pending=cluster(NEXT)),
        None,
    ),
    "1.2 compares a pending cluster's spec": (
        History(proposed=EDITED, pending=cluster(version="v1.2.2", now=EDITED)),
        None,
    ),
    "the operator did not roll last time": (History(proposed=NEXT, live=NEXT), "may roll"),
    "a later KubeRay has a new field": (
        History(proposed=changed((*POD, "novel"), 1), active=cluster(version="v9.0.0")),
        "may roll",
    ),
    "but an image is an image": (History(proposed=NEXT, active=cluster(version="v9.0.0")), "roll"),
    "a key may be kept": (History(proposed=SAME, bare=NEXT), "may roll"),
    "a webhook altered this manifest": (History(proposed=NEXT, last=NEXT), "may roll"),
}


@pytest.mark.parametrize(("history", "said"), HISTORIES.values(), ids=HISTORIES)
def test_it_compares_with_what_the_cluster_was_made_from(history, said):
    proposal = foresee(*history)
    assert (proposal and ("may roll" if proposal.doubt else proposal.rollout)) == said


@pytest.mark.parametrize(
    ("written", "by_go"),
    [
        *[("1000m", "1"), ("0.5", "500m"), ("1.0", "1"), ("1000", "1k"), ("0Mi", "0")],
        *[("1024Mi", "1Gi"), ("1.5Gi", "1536Mi"), ("0.1Ki", "102400m"), ("1e4", "10e3")],
        *[("1073741824", "1073741824"), ("+1", "+1"), ("1.500", "1.500"), ("0.1n", "1n")],
        *[("1000Ei", "9223372036854775807"), ("lots", "lots")],
    ],
)
def test_a_quantity_is_spelt_as_by_go(written, by_go):
    assert printed(written) == by_go


def test_a_round_trip_keeps_what_the_hash_leaves_out():
    same = changed((*RAY, "ports"), [{"containerPort": 80, "hostPort": 0}])
    assert round_trip(same["rayClusterConfig"]) == round_trip(LIVE)
    assert round_trip(changed((*GROUP, "replicas"), 0)["rayClusterConfig"]) != round_trip(LIVE)


def test_the_crd_drops_and_fills_in():
    item = {"type": "object", "properties": {"a": {"default": 1}, "b": {"default": 1}}}
    schema = {"type": "object", "additionalProperties": {"type": "array", "items": item}}
    assert stored({"x": [{"b": 0, "c": 0}]}, schema) == {"x": [{"a": 1, "b": 0}]}


class Pod(NamedTuple):
    counted: float  # in costs
    offered: float  # to Ray
    limits: dict | None = None
    start: dict | None = None
    resources: dict | None = None  # the group's
    claims: int = 0


@pytest.mark.parametrize(
    Pod._fields,
    [
        Pod(limits={"nvidia.com/gpu": 4}, counted=4, offered=4),
        Pod(limits={"google.com/tpu": 4}, counted=4, offered=0),
        Pod(limits={"aws.amazon.com/neuron": 4}, counted=4, offered=0),
        Pod(limits={"aws.amazon.com/neuroncore": 4}, counted=4, offered=0),
        Pod(limits={"vpc.amazonaws.com/efa": 4}, counted=0, offered=0),
        Pod(limits={"nvidia.com/gpu.shared": 2}, counted=2, offered=2),
        Pod(limits={"nvidia.com/mig-1g.5gb.shared": 2}, counted=2, offered=2),
        Pod(limits={"gpu.intel.com/i915": 2}, counted=2, offered=2),
        Pod(
            limits={"volcano.sh/vgpu-number": 2, "volcano.sh/vgpu-memory": 9}, counted=2, offered=2
        ),
        Pod(limits={"nvidia.com/gpu": 2, "nvidia.com/gpumem": 3000}, counted=2, offered=2),
        Pod(limits={"aliyun.com/gpu-mem": 8}, counted=1, offered=math.inf),
        Pod(claims=1, counted=1, offered=math.inf),
        Pod(claims=1, start={"num-gpus": "4"}, counted=4, offered=4),
        Pod(claims=1, start={"num-gpus": "0"}, counted=0, offered=0),
        Pod(claims=1, limits={"nvidia.com/gpu": 2}, counted=2, offered=2),
        Pod(limits={"nvidia.com/gpu": 1}, start={"num-gpus": "4"}, counted=1, offered=4),
        Pod(resources={"GPU": "2"}, counted=2, offered=2),
        Pod(resources={"gpu": "2"}, start={"num-gpus": "1"}, counted=2, offered=2),
        Pod(resources={"nvidia.com/gpu": "2"}, counted=2, offered=2),
    ],
)
def test_what_counts_as_a_gpu(counted, offered, limits, start, resources, claims):
    config = changed((*RAY, "resources"), {"limits": limits})["rayClusterConfig"]
    (raw,) = config["workerGroupSpecs"]
    raw |= {"rayStartParams": start, "resources": resources}
    raw["template"]["spec"]["resourceClaims"] = [{"name": "a"}] * claims
    (group,) = decode_layout(config).groups
    assert group.gpus_per_pod == counted
    assert group.offer.gpus == offered


@pytest.mark.parametrize("selector", ["a=b=c", "a in b", "a,,b", "a in (b"])
def test_a_selector_that_cannot_be_read_is_wrong_usage(selector):
    with pytest.raises(UsageError):
        matcher(selector)
