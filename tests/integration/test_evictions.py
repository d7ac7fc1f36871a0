"""Evicted workers beside an API server with no Ray. tests/cluster has the stories."""

import pytest

from tests.lab.conditions import report_ready, workers_in_sync
from tests.lab.namespace import cluster_spec, worker_group
from tests.lab.proxy import hang

ONE = (1, 0, 1)
EXEC = r"GET .*/exec\?"


@pytest.fixture
def evicted(ns):
    ns.managed(live={"gpu": ONE}, desired={"gpu": ONE})
    report_ready(ns)
    ns.worker("old-bbbbb")
    ns.evict("old-bbbbb")


def test_the_successor_is_no_drift_and_shows_as_a_hold(ns, evicted, raydrift, metrics):
    raydrift("run", "--scale-down=idle-first", status=0)
    assert ns.counts() == (2, 0, 2)
    assert workers_in_sync(ns)["reason"] == "Progressing"
    assert metrics().value("hold", reason="replacing") == 1
    assert metrics().value("drift_detected", group="gpu") == 0
    assert "replacing" in raydrift("status", status=0).stdout


def test_the_successor_waits_for_no_answer_from_ray(ns, evicted, api, raydrift):
    ns.head()
    api.on(EXEC, hang)
    raydrift("run", "--timeout=15", status=0)
    requests = api.seen(f"{EXEC}|PATCH .*/rayclusters/")
    assert ["/exec" in request.path for request in requests] == [False, True]
    assert ns.counts() == (2, 0, 2)


def test_a_hook_adds_no_spare(ns, evicted, raydrift):
    raydrift("run", "--hook", "--scale-down=idle-first", status=0)
    assert ns.counts() == ONE


@pytest.mark.parametrize("command", ["diff", "run"])
def test_fail_on_unprotected_says_what_to_add(ns, raydrift, command):
    ns.managed(live={"gpu": ONE}, desired={"gpu": ONE})
    assert raydrift(command, status=0).lines("finding") == []
    said = raydrift(command, "--fail-on=unprotected", status=5).message("fail-on")
    assert 'group "gpu" `terminationGracePeriodSeconds: 600`' in said
    assert 'RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S="590"' in said


def test_a_protected_service_passes_unless_its_runs_see_no_pods(ns, raydrift, publish):
    group = worker_group("gpu", ONE)
    pod = group["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 600
    pod["containers"][0]["image"] = "rayproject/ray:2.60.0"
    pod["containers"][0]["env"] = [
        {"name": "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", "value": "590"}
    ]
    ns.service("llm", cluster_spec([group]))
    ns.start_cluster("llm")
    ns.desire(gpu=ONE)
    raydrift("diff", "--fail-on=unprotected", status=0)
    publish({"scaleDown": "any"})
    said = raydrift("diff", "--fail-on=unprotected", status=5).message("fail-on")
    assert "with `any` a run may not list Pods" in said
