"""What one run does, on the real API server."""

import copy

import pytest

from tests.lab.command import WHOLE_POLICY, finish
from tests.lab.namespace import OPERATOR_ANNOTATIONS, cluster_spec, spec_text, worker_group
from tests.lab.proxy import after

PATCH = "PATCH .*/rayclusters/"
HOSTS = "RayCluster.spec.workerGroupSpecs.numOfHosts"


@pytest.mark.crd_dependent
def test_a_helm_upgrade_from_one_worker_to_two_reaches_the_cluster(ns, raydrift, metrics):
    ns.managed()
    result = raydrift("run", status=0)
    assert ns.counts() == (2, 2, 2)
    assert metrics().states() == {"llm": "patched"}
    changes = result.lines(
        "changed", service="llm", cluster="llm-active", group="gpu", old=1, new=2
    )
    assert [line["field"] for line in changes] == ["replicas", "minReplicas", "maxReplicas"]
    assert len({line["run_id"] for line in result.log}) == 1
    assert not result.stdout


@pytest.mark.needs_field(HOSTS)
def test_a_second_run_writes_nothing_and_logs_only_its_summary(ns, api, raydrift):
    ns.managed()
    raydrift("run", status=0)
    api.requests.clear()
    result = raydrift("run", *WHOLE_POLICY, status=0)
    assert [request.method for request in api.requests] == ["GET"] * 4
    assert [(line["event"], line["in_sync"]) for line in result.log] == [("summary", 1)]


@pytest.mark.crd_dependent
def test_a_patched_cluster_is_otherwise_identical(ns, raydrift):
    leaving = {"workersToDelete": ["worker-x"]}
    groups = [
        worker_group("cpu", (3, 0, 5)),
        worker_group("gpu", (1, 1, 1), numOfHosts=4, scaleStrategy=leaving),
    ]
    service = ns.service("llm", cluster_spec(groups))
    ns.cluster("llm-active", service, cluster_spec(groups))
    ns.patch("RayCluster", "llm-active/status", {"status": {"availableWorkerReplicas": 7}})
    ns.name_clusters("llm", active="llm-active")
    ns.configmap("llm-workers", spec_text(gpu=(2, 2, 2)) + "  numOfHosts: 8\n")
    expected, versions = ns.get("RayCluster", "llm-active"), ns.versions()
    raydrift("run", status=0)
    found = ns.get("RayCluster", "llm-active")
    assert "raydrift" in {entry["manager"] for entry in found["metadata"]["managedFields"]}
    expected["spec"]["workerGroupSpecs"][1].update(replicas=2, minReplicas=2, maxReplicas=2)
    del found["metadata"]["annotations"]["raydrift.io/patched"]
    for key in ("resourceVersion", "generation", "managedFields"):
        del expected["metadata"][key], found["metadata"][key]
    assert found == expected
    assert found["metadata"]["annotations"] == OPERATOR_ANNOTATIONS
    written = {key[0] for key, version in ns.versions().items() if versions.get(key) != version}
    assert written == {"RayCluster", "Event"}


@pytest.mark.crd_dependent
def test_both_the_active_and_the_pending_cluster_are_targets(ns, raydrift):
    ns.managed(roles=["active", "pending"])
    ns.managed("new", roles=["pending"])
    raydrift("run", status=0)
    assert {ns.counts(name) for name in ("llm-active", "llm-pending", "new-pending")} == {(2, 2, 2)}


def test_no_other_cluster_is_a_target(ns, raydrift, metrics):
    one = cluster_spec({"gpu": (1, 1, 1)})
    ns.cluster("unnamed", ns.managed("retired", roles=[]), one)
    stranger = copy.deepcopy(ns.managed("restored", roles=[]))
    stranger["metadata"]["uid"] = "00000000-0000-0000-0000-000000000000"
    ns.cluster("foreign", stranger, one)
    ns.name_clusters("restored", active="foreign")
    ns.cluster("leaving", ns.managed("deleting", roles=[]), one, finalizers=["example.com/wait"])
    ns.name_clusters("deleting", active="leaving", pending="not-yet")
    ns.delete("RayCluster", "leaving")
    ns.managed("unlabelled", labels={})
    versions = ns.versions()
    result = raydrift("run", status=0)
    assert ns.versions() == versions
    assert metrics().states() == dict.fromkeys(["retired", "restored", "deleting"], "no-cluster")
    assert [line["message"] for line in result.lines("left alone", service="deleting")] == [
        "The active cluster leaving is being deleted.",
        'The pending cluster "not-yet" does not exist yet.',
    ]


def test_groups_match_by_name(ns, raydrift):
    live = {"a": (1, 0, 9), "b": (2, 0, 9), "c": (3, 0, 9)}
    ns.managed(live=live, desired={"c": (7, None, None), "a": (5, None, None)})
    raydrift("run", status=0)
    assert [ns.counts(group=name) for name in "abc"] == [(5, 0, 9), (2, 0, 9), (7, 0, 9)]


@pytest.mark.crd_dependent
def test_autoscaling_is_read_from_each_live_cluster(ns, raydrift, metrics):
    ns.managed(live={"gpu": (3, 1, 4)}, desired={"gpu": (2, 2, 8)}, roles=["active", "pending"])
    ns.patch("RayCluster", "llm-pending", {"spec": {"enableInTreeAutoscaling": True}})
    raydrift("run", status=0)
    assert ns.counts("llm-active") == (2, 2, 8)
    assert ns.counts("llm-pending") == (3, 2, 8)
    assert metrics().by("role", "drift_remaining") == {"active": 0, "pending": 0}
    assert set(metrics().by("field", "live_replicas", role="pending")) == {
        "minReplicas",
        "maxReplicas",
    }


@pytest.mark.parametrize(
    ("desired", "cause"),
    [
        ((None, 5, None), "minReplicas 5 would be above maxReplicas 4"),
        ((None, None, 0), "minReplicas 1 would be above maxReplicas 0"),
        ((6, None, None), "clamps it and would run 4"),
        ((0, 1, 9), "clamps it and would run 1"),
    ],
)
def test_counts_that_clash_with_the_live_ones_change_nothing(ns, raydrift, desired, cause):
    live = {"cpu": (1, 1, 1), "gpu": (1, 1, 4)}
    ns.managed(live=live, desired={"cpu": (2, 2, 2), "gpu": desired})
    message = raydrift("run", status=3).message("invalid")
    assert f"ConfigMap {ns.name}/llm-workers, key workers.yaml, line 6" in message
    assert cause in message
    assert {name: ns.counts(group=name) for name in live} == live


def test_replicas_may_lie_outside_the_bounds_where_it_is_not_ours_to_check(ns, raydrift):
    ns.managed("auto", desired={"gpu": (9, 2, 4)}, autoscaling=True)
    ns.managed("own", desired={"gpu": (0, 2, 4)}, annotations={"raydrift.io/source": "rayservice"})
    raydrift("run", status=0)
    assert ns.counts("auto-active") == (1, 2, 4)
    assert ns.counts("own-active") == (0, 2, 4)


def test_a_cluster_gets_one_patch_of_only_what_differs(ns, api, raydrift):
    ns.managed(live={"a": (1, 1, 4), "b": (1, 1, 4)}, desired={"a": (2, 1, 4), "b": (1, 1, 5)})
    raydrift("run", status=0)
    (patch,) = api.seen(PATCH)
    assert patch.path.endswith("?fieldManager=raydrift")
    assert patch.headers["Content-Type"].strip() == "application/json-patch+json"
    assert [step for step in patch.json if step["op"] != "test"] == [
        {"op": "add", "path": "/spec/workerGroupSpecs/0/replicas", "value": 2},
        {"op": "add", "path": "/spec/workerGroupSpecs/1/maxReplicas", "value": 5},
        {
            "op": "add",
            "path": "/metadata/annotations/raydrift.io~1patched",
            "value": '{"counts":{"a":{"replicas":2},"b":{"maxReplicas":5}}}',
        },
    ]


def test_a_change_to_what_the_decision_rested_on_means_deciding_again(ns, api, raydrift):
    ns.managed()
    api.on(PATCH, after(lambda: ns.set_counts("llm-active", (1, 1, 7))), times=1)
    result = raydrift("run", status=0)
    assert len(api.seen(PATCH)) == 2
    assert [line["old"] for line in result.lines("changed")] == [1, 1, 7]
    assert ns.counts() == (2, 2, 2)


def test_writes_to_anything_else_do_not_hold_it_up(ns, api, raydrift):
    ns.managed(live={"gpu": (1, 1, 1), "other": (1, 0, 9)})

    def meddle():
        ns.patch("RayCluster", "llm-active/status", {"status": {"availableWorkerReplicas": 1}})
        ns.patch("RayCluster", "llm-active", {"metadata": {"labels": {"team": "a"}}})
        ns.set_counts("llm-active", (5, 0, 9), position=1)

    api.on(PATCH, after(meddle))
    raydrift("run", status=0)
    assert len(api.seen(PATCH)) == 1
    assert ns.counts() == (2, 2, 2)
    assert ns.counts(group="other") == (5, 0, 9)


@pytest.mark.parametrize("source", ["configmap", "rayservice"])
@pytest.mark.parametrize(
    "moment", ["GET .*/rayclusters", "GET .*/rayservices.*fieldSelector", PATCH]
)
def test_a_slower_run_never_puts_back_an_older_value(ns, api, raydrift, direct, source, moment):
    ns.managed(annotations={"raydrift.io/source": source})

    def newer_run():
        ns.desire(gpu=(3, 3, 3))
        ns.set_counts("llm", (3, 3, 3), kind="RayService")
        finish(direct.start("run"))

    api.on(moment, after(newer_run), times=1)
    assert raydrift("run", status=0).lines("changed") == []
    assert ns.counts() == (3, 3, 3)


@pytest.mark.parametrize("source", ["configmap", "rayservice"])
def test_a_rollback_while_the_patch_is_on_its_way_wins(ns, api, raydrift, source):
    ns.managed(annotations={"raydrift.io/source": source})

    def roll_back():
        ns.desire(gpu=(1, 1, 1))
        ns.set_counts("llm", (1, 1, 1), kind="RayService")

    api.on(PATCH, after(roll_back), times=1)
    raydrift("run", status=0)
    assert ns.counts() == (1, 1, 1)


@pytest.mark.parametrize("limit", ["--max-scale-down=0", "--max-shrinks=0"])
def test_a_limit_lets_a_run_take_back_what_it_added_and_no_more(ns, api, raydrift, limit):
    ns.managed(live={"gpu": (2, 0, 50)}, desired={"gpu": (50, 0, 50)})
    api.on(PATCH, after(lambda: ns.desire(gpu=(1, 0, 50))), times=1)
    assert raydrift("run", limit, status=0).lines("held", reason="scale-down-limit")
    assert ns.counts() == (2, 0, 50)


def test_a_switch_to_another_configmap_wins_too(ns, api, raydrift):
    ns.managed()
    ns.configmap("previous", spec_text(gpu=(1, 1, 1)))
    api.on(PATCH, after(lambda: ns.annotate("llm", "raydrift.io/configmap", "previous")), times=1)
    raydrift("run", status=0)
    assert ns.counts() == (1, 1, 1)


def test_a_dry_run_is_checked_by_the_server_and_writes_and_pushes_nothing(
    ns, api, raydrift, metrics
):
    ns.managed()
    ns.managed("bad", desired={"gpu": (1, 2, 1)})
    versions = ns.versions()
    result = raydrift("run", "--dry-run", status=3)
    assert len(result.lines("would change")) == 3
    assert result.lines("changed") == []
    (write,) = api.seen("PATCH|POST|PUT")
    assert "dryRun=All" in write.path
    assert ns.versions() == versions
    assert metrics().samples == []
