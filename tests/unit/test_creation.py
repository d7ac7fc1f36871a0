"""A count does not fall while KubeRay may still be creating pods."""

from dataclasses import dataclass, replace
from datetime import timedelta

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.layout import Group
from reconciler.model.snapshot import Writer
from reconciler.model.workers import Phase, Worker
from tests.lab.snapshots import LONG_AGO, NOW, cluster, plan, reasons, snapshot, targets


@dataclass
class Case:
    """A group of 60 is set to 6. Times are in seconds before now."""

    falls: bool
    running: int = 4
    pending: int = 10
    written: int = 5
    newest_pod: int = 3
    failed: int | None = None
    has_conditions: bool = True
    stuck: bool = False
    mode: ScaleDown = ScaleDown.GRACEFUL


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


CASES = {
    "in the middle": Case(falls=False),
    "also under idle-first": Case(falls=False, mode=ScaleDown.IDLE_FIRST),
    "before the first new pod": Case(falls=False, pending=0),
    "all are made": Case(falls=True, pending=56),
    "none runs": Case(falls=True, running=0),
    "KubeRay is to choose anyway": Case(falls=True, mode=ScaleDown.ANY),
    "a quota stopped it": Case(falls=True, failed=2),
    "it went on after a failure": Case(falls=False, failed=4),
    "the failure is of an earlier spec": Case(falls=False, pending=0, failed=9),
    "it has failed in the same way since": Case(True, written=90, newest_pod=80, failed=99),
    "a pod has just vanished": Case(falls=False, written=900, newest_pod=800),
    "a host is stuck on a lost node": Case(falls=True, written=900, newest_pod=800, stuck=True),
    "this KubeRay reports no failure": Case(True, written=90, newest_pod=80, has_conditions=False),
    "and may still be at it": Case(falls=False, written=90, newest_pod=30, has_conditions=False),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_whether_the_count_falls(case):
    workers = [Worker(f"r{n}", "gpu", LONG_AGO) for n in range(case.running)]
    workers += (
        Worker(f"p{n}", "gpu", ago(case.newest_pod), Phase.PENDING) for n in range(case.pending)
    )
    if case.stuck:
        workers.append(Worker("s", "tpu", LONG_AGO, gone_by=ago(700), replica="0"))
    live = cluster(
        {"gpu": (60, 0, 60)},
        last_writer=Writer("raydrift", ago(case.written)),
        reports_failures=case.has_conditions,
    )
    if case.failed:
        live = replace(live, failure="exceeded quota", status_time=ago(case.failed))
    view = snapshot({"gpu": (6, 0, 60)}, live, workers={"c": tuple(workers)})
    (planned,) = plan(view, scale_down=case.mode).clusters
    assert targets(planned)["gpu"][0] == (6 if case.falls else 60)
    assert reasons(planned) == ([] if case.falls else ["waiting-for-workers"])


@pytest.mark.parametrize(
    ("replicas", "desired", "held"),
    [(2, {}, []), (1, {}, ["workers-busy"]), (1, {"gpu": (0, 0, 4)}, ["workers-busy"])],
)
def test_a_stalled_cluster_is_not_mended_while_kuberay_would_then_choose(replicas, desired, held):
    groups = [Group("gpu", Counts(replicas, 0, 4)), Group("cpu", Counts(0, 2, 0))]
    workers = tuple(Worker(f"r{n}", "gpu", LONG_AGO) for n in range(2))
    view = snapshot({"cpu": (0, 0, 0)} | desired, cluster(groups), workers={"c": workers})
    (planned,) = plan(view, scale_down=ScaleDown.GRACEFUL).clusters
    assert reasons(planned) == held
    assert planned.moves == (not held)
