import time

import pytest

from tests.lab.admission import refusing
from tests.lab.proxy import status

ONE = (1, 1, 1)


def about(metrics, service):
    return [s for s in metrics.samples if s.labels.get("rayservice") == service]


def lasting(samples):
    return [s for s in samples if s.name != "raydrift_patch_timestamp_seconds"]


@pytest.mark.needs_field("RayCluster.spec.workerGroupSpecs.numOfHosts")
def test_a_run_pushes_exactly_the_documented_series(ns, raydrift, metrics):
    ns.managed(live={"gpu": (1, 1, 4)}, desired={"gpu": (2, None, 4)})
    start = time.time()
    raydrift("run", status=0)
    pushed = {"job": "raydrift", "installation": ns.name, "instance": ""}
    service = {"rayservice_namespace": ns.name, "rayservice": "llm"}
    cluster = service | {"raycluster": "llm-active"}
    group = cluster | {"role": "active", "group": "gpu"}
    now = pytest.approx((start + time.time()) / 2, abs=(time.time() - start) / 2)
    none_runs = metrics().find("problem")[0].labels["cause"]
    assert none_runs.startswith("The service wants 2 worker pods, and none runs.")
    expected = [
        ("desired_replicas", group | {"field": "maxReplicas"}, 4),
        ("desired_replicas", group | {"field": "replicas"}, 2),
        ("drift_detected", group, 1),
        ("drift_remaining", group, 0),
        ("gpus", group, 0),
        ("last_run_success", {}, 1),
        ("last_run_timestamp_seconds", {}, now),
        ("last_success_timestamp_seconds", {}, now),
        ("last_working_run_timestamp_seconds", {}, now),
        ("live_replicas", group | {"field": "maxReplicas"}, 4),
        ("live_replicas", group | {"field": "replicas"}, 2),
        ("patch_timestamp_seconds", cluster, now),
        ("patches", {"result": "applied"}, 1),
        ("patches", {"result": "failed"}, 0),
        ("problem", service | {"reason": "down", "runbook": "down", "cause": none_runs}, 100),
        ("read_failed", {"rayservice_namespace": ""}, 0),
        (
            "run_duration_seconds",
            {},
            pytest.approx(metrics().value("last_run_timestamp_seconds") - start, abs=1),
        ),
        ("service_state", service | {"state": "patched"}, 1),
        *(("workers", group | {"status": each}, 0) for each in ("pending", "ready", "running")),
    ]
    assert [(s.name, s.labels, s.value) for s in metrics().samples] == [
        (f"raydrift_{name}", labels | pushed, value) for name, labels, value in expected
    ]
    raydrift("run", status=0)
    assert metrics().find("patch_timestamp_seconds") == []
    assert metrics().value("drift_detected") == 0


def test_a_deleted_or_unlabelled_service_leaves_no_series(ns, raydrift, metrics):
    for name in ("deleted", "unlabelled"):
        ns.managed(name)
    raydrift("run", "--observe", status=0)
    assert len(metrics().find("hold")) == 2
    ns.delete("RayService", "deleted")
    ns.patch("RayService", "unlabelled", {"metadata": {"labels": None}})
    raydrift("run", status=0)
    assert [sample for sample in metrics().samples if "rayservice" in sample.labels] == []


@pytest.mark.parametrize("can_read_back", [True, False])
def test_a_run_that_cannot_read_keeps_the_last_series(
    ns, api, raydrift, metrics, gateway_proxy, can_read_back
):
    odd = 'a"b\\n\nc,installation="x",'
    ns.managed(live={odd: ONE}, desired={odd: (2, 2, 2)})
    raydrift("run", "--observe", status=0)
    before = metrics()
    api.on("GET", status(403))
    if not can_read_back:
        gateway_proxy.on("GET", status(405))
    raydrift("run", "--pushgateway", gateway_proxy.url, status=4)
    after = metrics()
    assert gateway_proxy.requests[-1].method == ("PUT" if can_read_back else "POST")
    assert about(after, "llm") == about(before, "llm") != []
    assert after.value("last_run_success") == 0
    assert after.value("read_failed") == 1
    assert after.find("last_success_timestamp_seconds") == before.find(
        "last_success_timestamp_seconds"
    )
    assert after.value("last_run_timestamp_seconds") > before.value("last_run_timestamp_seconds")


def test_a_run_without_credentials_still_says_that_it_failed(raydrift, metrics):
    raydrift("run", KUBECONFIG=None, status=4)
    assert metrics().value("last_run_success") == 0
    assert metrics().find("last_success_timestamp_seconds") == []


def test_an_unreadable_namespace_keeps_its_series_while_the_others_move_on(
    ns, new_namespace, api, raydrift, metrics
):
    dark = new_namespace()
    dark.managed("dark")
    ns.managed(annotations={"raydrift.io/mode": "observe"})
    both = ("-n", ns.name, "-n", dark.name)
    raydrift("run", *both, status=0)
    before = metrics()
    ns.annotate("llm", "raydrift.io/mode", None)
    api.on(f"GET .*/{dark.name}/rayclusters", status(403))
    result = raydrift("run", *both, status=4)
    assert result.lines("failed", namespaces=[dark.name])
    assert about(metrics(), "dark") == lasting(about(before, "dark"))
    assert metrics().value("drift_remaining", rayservice="llm") == 0
    assert metrics().find("hold") == []
    assert metrics().by("rayservice_namespace", "read_failed") == {"": 0, dark.name: 1}

    raydrift("run", *both, KUBECONFIG=None, status=4)
    assert metrics().by("rayservice_namespace", "read_failed") == {"": 1, dark.name: 1}
    raydrift("run", "-n", ns.name, status=0)
    assert metrics().by("rayservice_namespace", "read_failed") == {"": 0}


def test_a_service_whose_configmap_cannot_be_read_keeps_its_alerts_firing(
    ns, api, raydrift, metrics
):
    ns.managed(desired={"gpu": (2, 2, 2), "typo": ONE}, labelled_configmap=False)
    raydrift("run", "--observe", status=3)
    api.on("GET .*/configmaps/llm-workers", status(403))
    raydrift("run", status=4)
    assert metrics().states() == {"llm": "failed"}
    assert metrics().value("drift_remaining") == 3
    assert metrics().value("spec_invalid") == 1


def test_a_refused_patch_keeps_the_last_success_and_clears_holds_that_ended(ns, raydrift, metrics):
    ns.managed()
    raydrift("run", "--observe", status=0)
    last_success = metrics().value("last_success_timestamp_seconds")
    with refusing(ns, "llm-active"):
        raydrift("run", status=4)
    after = metrics()
    assert after.value("last_success_timestamp_seconds") == last_success
    assert after.find("hold") == []
    assert after.by("result", "patches") == {"applied": 0, "failed": 1}
    assert after.by("raycluster", "patch_failed") == {"llm-active": 1}
    assert after.value("drift_remaining") == 3
    assert after.find("patch_timestamp_seconds") == []
