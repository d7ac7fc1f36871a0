"""The condition `WorkersInSync`, and the Event when a hold begins."""

import pytest

from tests.lab.admission import refusing
from tests.lab.conditions import READY, report_ready, workers_in_sync
from tests.lab.proxy import hang, status

PAUSED = {"raydrift.io/paused-until": "2999-01-01T00:00:00Z"}
STATUS_WRITES = r"PATCH .*/status"
WITHOUT_STATUS = {
    "rayservices.ray.io": ["list"],
    "rayclusters.ray.io": ["list", "get", "patch"],
    "configmaps": ["list", "get"],
    "events": ["create", "patch"],
}


def managed(ns, name="llm", **options):
    ns.managed(name, **options)
    report_ready(ns, name)


def verdict(ns, name="llm"):
    condition = workers_in_sync(ns, name)
    return condition and (condition["status"], condition["reason"])


def held_events(ns):
    return sorted(
        (e["message"][:12], e["count"]) for e in ns.all("Event") if e["reason"] == "DriftHeld"
    )


@pytest.mark.needs_field("RayService.status.conditions")
def test_each_state_has_its_reason_and_message(ns, raydrift):
    managed(ns, "mended")
    managed(ns, "stepping", live={"gpu": (4, 0, 4)}, desired={"gpu": (1, 0, 4)})
    managed(ns, "paused", annotations=PAUSED)
    managed(ns, "refused")
    managed(ns, "new", roles=[])
    for name, text in (
        ("misspelt", "workerGroupSpec: []"),
        ("stray", "workerGroupSpecs: [{groupName: gpus, replicas: 1}]"),
    ):
        managed(ns, name)
        ns.configmap(f"{name}-workers", text)
    with refusing(ns, "refused-active"):
        raydrift("run", "--max-scale-down=1", status=4)
    for name, expected, words in [
        ("mended", ("True", "InSync"), "are the desired ones"),
        ("stepping", ("False", "Progressing"), "Hold scale-down-limit: A group loses at most 1"),
        ("paused", ("False", "Held"), "Hold paused: Paused until 2999"),
        ("refused", ("False", "PatchFailed"), "GPU counts are frozen"),
        ("new", ("False", "Progressing"), "no cluster yet"),
        ("misspelt", ("False", "InvalidSpec"), "workerGroupSpecs"),
        ("stray", ("False", "InvalidSpec"), 'Did you mean "gpu"?'),
    ]:
        assert verdict(ns, name) == expected, name
        assert words in workers_in_sync(ns, name)["message"]
    kept = ns.get("RayService", "mended")["status"]
    assert kept["conditions"][0] == READY
    assert kept["activeServiceStatus"]["rayClusterName"] == "mended-active"

    raydrift("run", "stepping", "--max-scale-down=0", status=0)
    assert verdict(ns, "stepping") == ("False", "Held")  # no later run gets past that limit


@pytest.mark.needs_field("RayService.status.conditions")
def test_kubectl_can_wait_for_it_also_after_an_edit(ns, raydrift):
    managed(ns)
    wait = ("wait", "--for=condition=WorkersInSync", "rayservice/llm", "-n", ns.name, "--timeout=0")
    raydrift("run", status=0)
    first = workers_in_sync(ns)
    ns.set_counts("llm", (2, 2, 3), kind="RayService")
    with pytest.raises(Exception, match="condition not met"):  # it judged an older generation
        ns.plane.kubectl(*wait)
    raydrift("run", status=0)
    assert "condition met" in ns.plane.kubectl(*wait)
    assert workers_in_sync(ns) == first | {"observedGeneration": 2}


def test_a_cluster_that_will_never_come_is_not_waited_for(ns, raydrift):
    managed(ns, "suspended", roles=[], spec={"suspend": True})
    ns.managed("refused", roles=[])
    refusal = READY | {"status": "False", "reason": "ValidationFailed", "message": "too long"}
    ns.patch("RayService", "refused/status", {"status": {"conditions": [refusal]}})
    raydrift("run", status=0)
    assert verdict(ns, "suspended") == ("True", "InSync")
    assert verdict(ns, "refused") == ("False", "InvalidSpec")


def test_a_quiet_fleet_causes_no_write(ns, raydrift):
    managed(ns)
    managed(ns, "paused", annotations=PAUSED)
    managed(ns, "overridden")
    raydrift("scale", "overridden", "gpu=3", "--for=1h", status=0)
    raydrift("run", status=0)
    assert 'An override keeps group "gpu" at 3' in workers_in_sync(ns, "overridden")["message"]
    versions = ns.versions()
    raydrift("run", status=0)
    assert ns.versions() == versions


def test_a_hold_has_one_event_each_time_that_it_begins(ns, raydrift):
    managed(ns, annotations=PAUSED)
    raydrift("run", status=0)
    ns.annotate("llm", "raydrift.io/mode", "observe")
    raydrift("run", status=0)
    assert held_events(ns) == [("Hold observe", 1), ("Hold paused:", 1)]
    for counts in ((2, 2, 2), (1, 1, 1)):
        ns.set_counts("llm-active", counts)
        raydrift("run", status=0)
    assert held_events(ns) == [("Hold observe", 2), ("Hold paused:", 2)]


def test_nothing_is_written_that_would_not_be_kept_true(ns, raydrift, publish):
    managed(ns)
    ns.managed("of-an-old-operator")
    for arguments in (["run", "--dry-run"], ["run", "--observe"], ["diff"], ["status"]):
        raydrift(*arguments)
        assert verdict(ns) is None, arguments
    publish(
        {"cronJob": {"enabled": False}, "hook": {"enabled": True, "services": [{"name": "llm"}]}}
    )
    raydrift("run", status=0)
    assert ns.counts() == (2, 2, 2)
    assert verdict(ns) is None
    assert verdict(ns, "of-an-old-operator") is None


def test_a_spec_that_could_not_be_read_leaves_it_as_it_was(ns, api, raydrift):
    managed(ns, labelled_configmap=False, annotations=PAUSED)
    raydrift("run", status=0)
    api.on("GET .*/configmaps/llm-workers", status(403))
    raydrift("run", status=4)
    assert verdict(ns) == ("False", "Held")


@pytest.mark.parametrize("fault", [status(500), hang], ids=["500", "hang"])
def test_a_failed_write_does_not_fail_the_run(ns, api, raydrift, fault):
    managed(ns, annotations=PAUSED)
    api.on(STATUS_WRITES, fault)
    lost = raydrift("run", status=0).message("conditions lost")
    assert lost.startswith("1 condition not written.")
    assert held_events(ns) == []


def test_only_a_hook_may_lack_the_permission_in_silence(ns, raydrift, as_account):
    managed(ns)
    kubeconfig = as_account(WITHOUT_STATUS)
    assert not raydrift("run", "--hook", KUBECONFIG=kubeconfig, status=0).lines("conditions lost")
    lost = raydrift("run", KUBECONFIG=kubeconfig, status=0).message("conditions lost")
    assert "Not allowed to patch rayservices/status.ray.io" in lost
