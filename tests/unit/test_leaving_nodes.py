"""What a Node says about whether it is leaving, and since when."""

import pytest

from reconciler.observe.nodes import leaving_since
from tests.unit.evacuating import MINUTE
from tests.unit.snapshots import NOW


def at(minute):
    return f"2030-01-01T00:{minute:02}:00Z"


def wrote(field, minute):
    return {"time": at(minute), "fieldsV1": {"f:spec": {f"f:{field}": {}}}}


CORDON = {"key": "node.kubernetes.io/unschedulable", "timeAdded": at(3)}


@pytest.mark.parametrize(
    ("spec", "meta", "minute"),
    [
        ({}, {}, None),
        ({"taints": [CORDON]}, {}, None),  # its controller has yet to see the uncordon
        ({"taints": [{"key": "DeletionCandidateOfClusterAutoscaler"}]}, {}, None),
        (
            {"unschedulable": True},
            {"managedFields": [wrote("taints", 1), wrote("unschedulable", 2)]},
            2,
        ),
        (
            {"unschedulable": True, "taints": [CORDON]},
            {"managedFields": [wrote("unschedulable", 9)]},
            3,
        ),
        (
            {"taints": [{"key": "karpenter.sh/disrupted"}]},
            {"managedFields": [wrote("taints", 4)]},
            4,
        ),
        (
            {"taints": [{"key": "karpenter.sh/disrupted"}]},
            {"managedFields": [wrote("taints", 9)], "deletionTimestamp": at(5)},
            5,
        ),
        ({"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "timeAdded": at(6)}]}, {}, 6),
        ({"unschedulable": True}, {}, 0),
    ],
)
def test_since_when_a_node_is_leaving(spec, meta, minute):
    since = leaving_since({"metadata": {"creationTimestamp": at(0)} | meta, "spec": spec})
    assert since == (None if minute is None else NOW + minute * MINUTE)
