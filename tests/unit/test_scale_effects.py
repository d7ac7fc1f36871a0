"""What `scale` warns that it will not achieve."""

import json

import pytest

from reconciler.model.policy import Policy
from reconciler.model.temporary import Term
from reconciler.plan.scale_effects import scale_warnings
from reconciler.plan.scaling import plan_scale
from tests.lab.snapshots import NOW, cluster, snapshot

FIXED, AUTO = {"num_replicas": 2}, {"num_replicas": "auto"}
MODEL = {"deployment_config": FIXED, "engine_kwargs": {"tensor_parallel_size": 3}}


def warnings(size, applications=(), *, autoscaling=False, trouble=""):
    """Two workers run."""
    view = snapshot(
        {"gpu": (2, 0, 8)},
        cluster({"gpu": (2, 0, 8)}, autoscaling=autoscaling),
        serve_config=json.dumps({"applications": applications}),
        serve_trouble=trouble,
    )
    term = Term(NOW.replace(hour=1), "", "")
    planned = plan_scale(view, {"gpu": size}, term, Policy(), NOW)
    return " ".join(scale_warnings(planned.plan, {"gpu": size}))


@pytest.mark.parametrize(("size", "warns"), [(0, True), (1, True), (2, False), (3, False)])
def test_under_autoscaling_a_lower_size_is_only_the_minimum(size, warns):
    assert (f"{size} is only its minimum" in warnings(size, autoscaling=True)) == warns


def test_without_autoscaling_a_lower_size_needs_no_warning():
    assert warnings(0, [{"deployments": [FIXED]}]) == ""


@pytest.mark.parametrize(
    ("applications", "healthy", "unused"),
    [
        ([{"deployments": [FIXED]}], True, True),
        ([{"deployments": [FIXED]}], False, True),
        ([{"deployments": [{"num_replicas": 6}]}], False, False),
        ([{"deployments": [{"num_replicas": 6}]}], True, True),
        ([{"deployments": [FIXED | {"placement_group_bundles": [{}] * 3}]}], False, False),
        ([{"deployments": [FIXED, AUTO]}], True, False),
        ([{"deployments": [FIXED, {"autoscaling_config": {"min_replicas": 1}}]}], True, False),
        ([{"deployments": [FIXED]}, {"import_path": "in:code"}], True, False),
        ([{"args": {"llm_configs": [MODEL]}}], True, True),
        ([{"args": {"llm_configs": [MODEL]}}], False, False),
        ([{"args": {"llm_configs": [MODEL, "a/file.yaml"]}}], True, False),
        ([], True, False),
    ],
)
def test_whether_serve_leaves_some_of_six_workers_unused(applications, healthy, unused):
    said = warnings(6, applications, trouble="" if healthy else "it is deploying")
    assert ("Serve will not use" in said) == unused
