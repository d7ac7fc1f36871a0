"""Each hold leaves the cluster alone, and shows in the log, the metrics and `diff`."""

import time
from datetime import UTC, datetime

import pytest

from tests.lab.admission import capping, refusing
from tests.lab.namespace import cluster_spec, worker_group

ONE, TWO = (1, 1, 1), (2, 2, 2)
QUEUE = {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "team-a"}}}
MULTIKUEUE = {"managedBy": "kueue.x-k8s.io/multikueue"}


def annotation(key, value):
    return {"metadata": {"annotations": {key: value}}}


def case(reason, kind=None, patch=None, flags="", needs=None):
    marks = [pytest.mark.needs_field(f"{kind}.spec.{needs}")] if needs else []
    return pytest.param(
        reason, kind, patch, flags.split(), marks=marks, id=f"{reason}-{kind}-{needs}"
    )


@pytest.fixture
def assert_held(raydrift, metrics):
    def check(reason, *flags, cluster="llm-active"):
        table = raydrift("diff", *flags, status=1).stdout
        message = raydrift("run", *flags, status=0).message("held", reason=reason, cluster=cluster)
        assert f"hold {reason}: {message}" in " ".join(table.split())
        assert metrics().by("reason", "hold", raycluster=cluster) == {reason: 1}
        assert metrics().states() == {"llm": "held"}
        assert metrics().value("drift_remaining", raycluster=cluster) > 0

    return check


SUSPEND_GROUP = [{"op": "add", "path": "/spec/workerGroupSpecs/0/suspend", "value": True}]


@pytest.mark.parametrize(
    ("reason", "kind", "patch", "flags"),
    [
        case("observe", flags="--observe"),
        case("observe", "RayService", annotation("raydrift.io/mode", "observe")),
        case(
            "paused", "RayService", annotation("raydrift.io/paused-until", "2999-01-01T00:00:00Z")
        ),
        case("suspended", "RayService", {"spec": {"suspend": True}}, needs="suspend"),
        case("suspended", "RayCluster", {"spec": {"suspend": True}}, needs="suspend"),
        case("suspended", "RayCluster", SUSPEND_GROUP, needs="workerGroupSpecs.suspend"),
        case("kueue", "RayService", QUEUE),
        case("kueue", "RayCluster", QUEUE),
        case("worker-limit", flags="--max-workers 1"),
    ],
)
def test_held_drift_is_reported_and_left(ns, assert_held, reason, kind, patch, flags):
    ns.managed()
    if kind:
        ns.patch(kind, "llm" if kind == "RayService" else "llm-active", patch)
    versions = ns.versions()
    assert_held(reason, *flags)
    assert ns.versions() == versions


@pytest.mark.needs_field("RayService.spec.managedBy")
def test_a_service_of_another_controller_is_held(ns, assert_held):
    ns.managed(spec=MULTIKUEUE)
    assert_held("managed-elsewhere")
    assert ns.counts() == ONE


@pytest.mark.needs_field("RayCluster.spec.managedBy")
def test_a_cluster_is_held_only_if_managed_by_names_another_controller(ns, assert_held):
    service = ns.managed(roles=[])
    ns.cluster("llm-active", service, cluster_spec({"gpu": ONE}, **MULTIKUEUE))
    ns.cluster("ours", service, cluster_spec({"gpu": ONE}, managedBy="ray.io/kuberay-operator"))
    ns.name_clusters("llm", active="llm-active", pending="ours")
    assert_held("managed-elsewhere")
    assert ns.counts() == ONE
    assert ns.counts("ours") == TWO


def test_an_explicit_enforce_overrides_kueue(ns, raydrift):
    ns.managed(annotations={"raydrift.io/mode": "enforce"})
    ns.patch("RayCluster", "llm-active", QUEUE)
    raydrift("run", status=0)
    assert ns.counts() == TWO


@pytest.mark.needs_field("RayService.spec.upgradeStrategy.clusterUpgradeOptions")
def test_an_incremental_upgrade_gets_a_higher_maximum_now_and_the_rest_after(
    ns, raydrift, assert_held
):
    strategy = {"upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade"}}
    ns.managed(roles=["active", "pending"], autoscaling=True, spec=strategy)
    assert_held("incremental-upgrade", cluster="llm-pending")
    assert ns.counts("llm-active") == ns.counts("llm-pending") == (1, 1, 2)
    ns.name_clusters("llm", active="llm-pending")
    raydrift("run", status=0)
    assert ns.counts("llm-pending") == (1, 2, 2)


def test_a_legacy_cluster_is_held_only_while_it_is_pending(ns, assert_held):
    ns.managed(roles=["active", "pending"])
    for name in ("llm-active", "llm-pending"):
        ns.patch("RayCluster", name, {"metadata": {"annotations": None, "labels": None}})
    assert_held("legacy-pending", cluster="llm-pending")
    assert ns.counts("llm-active") == TWO
    assert ns.counts("llm-pending") == ONE


def test_a_scale_down_goes_in_valid_steps(ns, raydrift, metrics, assert_held):
    ns.managed(live={"gpu": (7, 7, 7)})
    assert_held("scale-down-limit", "--max-scale-down", "2")
    steps = [ns.counts()]
    for _ in range(2):
        raydrift("run", RAYDRIFT_MAX_SCALE_DOWN=2, status=0)
        steps.append(ns.counts())
    assert steps == [(5, 2, 5), (3, 2, 3), TWO]
    assert metrics().states() == {"llm": "patched"}
    assert metrics().find("hold") == []


def test_ten_clusters_shrink_in_a_run_and_the_rest_get_their_turn(ns, raydrift):
    names = [f"s{number}" for number in range(12)]
    for name in names:
        ns.managed(name, live={"gpu": (3, 3, 3)})
    ns.managed("growing")
    ns.managed("tighter", live={"gpu": (2, 1, 9)}, autoscaling=True)
    assert len(raydrift("run", status=0).lines("held", reason="scale-down-limit")) == 2
    assert sorted(ns.counts(f"{name}-active") for name in names) == [TWO] * 10 + [(3, 3, 3)] * 2
    assert ns.counts("growing-active") == ns.counts("tighter-active") == TWO
    raydrift("run", status=0)
    assert {ns.counts(f"{name}-active") for name in names} == {TWO}


def test_diff_names_the_clusters_that_the_run_then_shrinks(ns, raydrift):
    for number in range(14):
        ns.managed(f"s{number}", live={"gpu": (3, 3, 3)})
    first, second = (raydrift("diff", "-o", "json", status=1).json for _ in range(2))
    foretold = {each["name"] for each in first["services"] if each["state"] == "patched"}
    assert first == second
    assert len(foretold) == 10
    assert {line["service"] for line in raydrift("run", status=0).lines("changed")} == foretold


@pytest.mark.parametrize("flags", [[], ["--dry-run"]], ids=["run", "dry run"])
def test_a_refused_patch_passes_its_permit_on(ns, raydrift, flags):
    for name in "abc":
        ns.managed(name, live={"gpu": (3, 3, 3)})
    with refusing(ns, "a-active"):
        result = raydrift("run", "--max-shrinks", 1, *flags, status=4)
    changed = result.lines("would change" if flags else "changed")
    by_event = [{x["service"] for x in lines} for lines in (result.lines("failed"), changed)]
    assert by_event == [{"a"}, {"b"}]
    assert result.lines("held", service="c", reason="scale-down-limit")


def test_clusters_that_keep_being_reverted_do_not_take_every_turn(ns, raydrift):
    for name in "abc":
        ns.managed(name, live={"gpu": (3, 3, 3)})
    turns = []
    for _ in range(4):
        changes = raydrift("run", "--max-shrinks", 1).lines("changed")
        turns += {line["service"] for line in changes}
        time.sleep(1)  # the API server notes the time of a write in whole seconds
        ns.set_counts(f"{turns[-1]}-active", (3, 3, 3))
    assert turns == ["a", "b", "c", "a"]


@pytest.mark.needs_field("RayCluster.spec.workerGroupSpecs.numOfHosts")
def test_the_worker_limit_counts_hosts(ns, raydrift):
    service = ns.managed(roles=[])
    ns.cluster("llm-active", service, cluster_spec([worker_group("gpu", ONE, numOfHosts=4)]))
    ns.name_clusters("llm", active="llm-active")
    assert "8 worker pods" in raydrift("run", "--max-workers", 7).message("held")
    raydrift("run", "--max-workers", 8, status=0)
    assert ns.counts() == TWO


def test_counts_raised_in_an_incident_last_as_long_as_the_pause_and_no_longer(ns, raydrift):
    ns.managed(live={"gpu": TWO})
    raydrift("pause", "llm", "--for", "2h", status=0)
    ns.set_counts("llm-active", (8, 8, 8))
    assert raydrift("run", status=0).lines("held", reason="paused")
    assert ns.counts() == (8, 8, 8)

    raydrift("pause", "llm", "--for", "1s", status=0)
    until = ns.get("RayService", "llm")["metadata"]["annotations"]["raydrift.io/paused-until"]
    time.sleep(max(0, (datetime.fromisoformat(until) - datetime.now(UTC)).total_seconds()))
    raydrift("run", status=0)
    assert ns.counts() == TWO


def test_a_dry_run_of_a_step_within_the_limit_reports_no_hold(ns, raydrift):
    ns.managed(live={"gpu": (4, 4, 4)}, roles=["active", "pending"])
    result = raydrift("run", "--dry-run", "--max-scale-down=2", status=0)
    assert result.summary["patches"] == 2
    assert result.lines("held") == []


def test_a_patch_that_admission_undoes_passes_its_permit_on(ns, raydrift):
    ns.managed("a", live={"gpu": (3, 0, 3)}, desired={"gpu": (None, 0, 2)})
    ns.managed("b", live={"gpu": (3, 0, 3)}, desired={"gpu": (1, 0, 3)})
    with capping(ns, "a-active", 3):
        raydrift("run", "--max-shrinks=1", status=4)
    assert ns.counts("a-active") == (3, 0, 3)
    assert ns.counts("b-active") == (1, 0, 3)
