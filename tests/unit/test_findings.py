from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import Diagnostic, Source, Spec
from reconciler.model.layout import Group
from reconciler.model.snapshot import Role
from tests.lab.snapshots import LONG_AGO, NOW, cluster, layout, plan, snapshot, spec

ONE = {"gpu": (1, 1, 1)}
ACTIVE = ((Role.ACTIVE, "c"),)
SPOT = ("spot", "Exists", "", "NoSchedule", None)


def found(view):
    return [(finding.kind, finding.cluster) for finding in plan(view).findings]


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


def test_a_healthy_service_has_no_finding():
    assert found(snapshot(ONE, cluster(ONE, available_workers=1))) == []


def test_a_group_that_is_nowhere_is_unknown_and_the_nearest_is_suggested():
    (finding,) = plan(snapshot({"gpus": (1, 1, 1)}, cluster(ONE))).findings
    assert finding.kind == "unknown-group"
    assert finding.message.endswith('Did you mean "gpu"?')


def test_a_group_that_only_the_service_has_so_far_is_known():
    both = ONE | {"new": (1, 1, 1)}
    result = plan(snapshot(both, cluster(ONE), layout=layout(both)))
    assert result.findings == ()
    assert result.skipped == ('The active cluster c has no group "new".',)


NOTHING = {}


class OldCluster(NamedTuple):
    dangles: bool
    service: dict = NOTHING
    old: dict = NOTHING
    active_created: datetime = LONG_AGO


@pytest.mark.parametrize(
    OldCluster._fields,
    [
        OldCluster(service={"last_switch": ago(61)}, dangles=True),
        OldCluster(service={"last_switch": ago(59)}, dangles=False),  # its age says nothing
        OldCluster(service={"last_switch": ago(500), "deletion_delay": 600}, dangles=False),
        OldCluster(dangles=True),
        OldCluster(active_created=ago(59), dangles=False),
        OldCluster(old={"created": ago(1)}, dangles=False),  # newer than the status that was read
        # stuck on a finalizer, and still holding GPUs
        OldCluster(old={"deleting": True}, dangles=True),
        OldCluster(old={"owner_uids": (), "labelled_service": "llm"}, dangles=True),
        OldCluster(old={"owner_uids": ("other",), "labelled_service": "llm"}, dangles=False),
    ],
)
def test_an_old_cluster_dangles_once_the_delay_has_passed(service, old, active_created, dangles):
    clusters = cluster(ONE, created=active_created), cluster(ONE, "old", **old)
    view = snapshot(ONE, *clusters, named=ACTIVE, **service)
    assert found(view) == [("dangling-cluster", "old")] * dangles


def test_findings_about_clusters_are_reported_although_the_spec_is_invalid():
    broken = Spec("spec", errors=(Diagnostic(1, "broken"),))
    view = snapshot(broken, cluster(ONE), cluster(ONE, "old"), named=ACTIVE)
    assert found(view) == [("dangling-cluster", "old")]


@pytest.mark.parametrize(
    ("live", "desired", "kinds"),
    [
        (None, 2, ["crd-outdated"]),
        (0, None, ["hosts-mismatch"]),
        (1, 2, ["hosts-mismatch"]),
        (2, 2, []),
        (2, None, []),
    ],
)
def test_num_of_hosts_is_compared(live, desired, kinds):
    view = snapshot(spec(ONE, hosts=desired), cluster([Group("gpu", Counts(1, 1, 1), live)]))
    assert found(view) == [(kind, "c") for kind in kinds]


class OwnCounts(NamedTuple):
    own: tuple  # the RayService's replicas, minReplicas and maxReplicas
    disagrees: bool
    autoscaling: bool = False
    source: Source = Source.CONFIGMAP


@pytest.mark.parametrize(
    OwnCounts._fields,
    [
        OwnCounts(own=(2, 1, 4), disagrees=True),
        OwnCounts(own=(2, 1, 4), autoscaling=True, disagrees=False),
        OwnCounts(own=(1, 1, 5), autoscaling=True, disagrees=True),
        OwnCounts(own=(1, 0, 4), disagrees=False),  # the minimum is not managed
        OwnCounts(own=(2, 1, 4), source=Source.RAYSERVICE, disagrees=False),
    ],
)
def test_the_service_disagrees_only_on_managed_counts(own, autoscaling, source, disagrees):
    own = layout({"gpu": own}, autoscaling)
    view = snapshot({"gpu": (1, None, 4)}, layout=own, settings={"source": source})
    assert found(view) == [("service-disagrees", None)] * disagrees


def test_tolerations_are_unapplied_only_while_no_new_cluster_is_coming():
    tolerant = layout([Group("gpu", Counts(1, 1, 1), tolerations=(SPOT,))])
    on_head = layout(ONE, head_tolerations=(SPOT,))
    for wanted in (tolerant, on_head):
        assert found(snapshot(ONE, cluster(ONE), layout=wanted)) == [("unapplied-tolerations", "c")]
        assert found(snapshot(ONE, cluster(ONE), cluster(ONE, "next"), layout=wanted)) == []
    injected = replace(cluster(ONE), layout=tolerant)
    assert found(snapshot(ONE, injected, layout=layout(ONE))) == []


@pytest.mark.parametrize(
    ("status", "missing"),
    [
        ({"available_workers": 3}, True),
        ({"available_workers": 4}, False),
        ({"available_workers": None}, False),
        ({"available_workers": 0, "suspended": True}, False),
    ],
)
def test_workers_are_counted_as_pods(status, missing):
    two_hosts = cluster([Group("gpu", Counts(9, 1, 2), hosts=2)], **status)
    view = snapshot({"gpu": (None, 1, 2)}, two_hosts)
    assert found(view) == [("workers-missing", "c")] * missing
