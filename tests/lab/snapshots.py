"""Snapshots for the planner's tables."""

from datetime import UTC, datetime, timedelta

from reconciler.model.counts import FIELDS, Counts
from reconciler.model.desired import DesiredGroup, ScaleDown, Settings, Spec
from reconciler.model.layout import Group, Layout
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Cluster, Key, Role, Service, Snapshot
from reconciler.plan.service import plan_service
from reconciler.spec.desired import desired_spec

NOW = datetime(2030, 1, 1, tzinfo=UTC)
LONG_AGO = NOW - timedelta(days=1)


def layout(groups, autoscaling=False, **more):
    """`groups` maps names to counts, or is a list of Groups."""
    if isinstance(groups, dict):
        groups = [Group(name, Counts(*counts)) for name, counts in groups.items()]
    return Layout(tuple(groups), autoscaling, **more)


def cluster(groups, name="c", autoscaling=False, **more):
    usual = {"created": LONG_AGO, "owner_uids": ("service",), "operator_version": "v1.7.0"}
    return Cluster(Key("ns", name), name, layout=layout(groups, autoscaling), **usual | more)


def spec(groups, hosts=None):
    def given(counts):
        return {field: n for field, n in zip(FIELDS, counts, strict=True) if n is not None}

    return Spec("spec", tuple(DesiredGroup(n, given(c), hosts) for n, c in groups.items()))


def snapshot(desired, *clusters, settings=None, workers=None, **service):
    """The first cluster is active and the second pending, unless `named` says otherwise."""
    usual = {
        "named": tuple(zip(Role, (each.name for each in clusters), strict=False)),
        "layout": clusters[0].layout if clusters else layout({}),
        "settings": Settings("llm-workers", **settings or {}),
    }
    desired = desired if isinstance(desired, Spec) else spec(desired)
    service = Service(Key("ns", "llm"), "service", **usual | service)
    return Snapshot(service, clusters, desired_spec(service, lambda _: desired), workers)


def plan(view, no_shrink=(), **policy):
    """Under `idle-first`, unless told otherwise: these snapshots have no Ray to ask."""
    policy.setdefault("scale_down", ScaleDown.IDLE_FIRST)
    allowances = {each.uid: Allowance(each.name not in no_shrink) for each in view.clusters}
    return plan_service(view, Policy(**policy), NOW, allowances)


def targets(cluster_plan):
    return {g.name: tuple(g.target[field] for field in FIELDS) for g in cluster_plan.groups}


def reasons(cluster_plan):
    return [hold.reason for hold in cluster_plan.holds]
