import pytest

from tests.lab.admission import refusing
from tests.lab.proxy import hang, status


def test_a_correction_shows_in_kubectl_describe(ns, raydrift):
    ns.managed()
    raydrift("run", status=0)
    described = ns.plane.kubectl("describe", "rayservice", "llm", "-n", ns.name)
    (line,) = (line for line in described.splitlines() if "DriftCorrected" in line)
    assert 'RayCluster llm-active: "gpu" replicas 1 -> 2' in line


def test_lasting_problems_count_up_on_one_event_each(ns, raydrift):
    ns.managed()
    ns.managed("bad")
    with refusing(ns, "llm-active"):
        for typo in ("a", "b", "c"):
            ns.configmap("bad-workers", f"workerGroupSpecs:\n{typo}: 1")
            raydrift("run", status=4)
    events = {event["reason"]: event for event in ns.all("Event")}
    assert [(event["type"], event["count"]) for event in ns.all("Event")] == [("Warning", 3)] * 2
    assert 'unknown key "c"' in events["InvalidDesiredSpec"]["message"]
    assert "GPU counts are frozen" in events["DriftCorrectionFailed"]["message"]


def test_a_correction_that_repeats_shares_its_event(ns, raydrift):
    ns.managed()
    for _ in range(2):
        ns.set_counts("llm-active", (1, 1, 1))
        raydrift("run", status=0)
    assert [event["count"] for event in ns.all("Event")] == [2]


@pytest.mark.parametrize("fault", [status(403), status(500), hang], ids=["403", "500", "hang"])
def test_a_failed_event_does_not_fail_the_run(ns, api, raydrift, metrics, fault):
    ns.managed()
    api.on("/events", fault)
    assert raydrift("run", status=0).message("events lost").startswith("1 Event not recorded.")
    assert metrics().states() == {"llm": "patched"}


def test_a_change_names_the_writer_it_overrode_and_the_revision_of_its_source(ns, raydrift):
    ns.managed()
    ns.managed("own", annotations={"raydrift.io/source": "rayservice"})
    result = raydrift("run", status=0)
    revision = ns.get("ConfigMap", "llm-workers")["metadata"]["resourceVersion"]
    assert {(c["overrode"], c["source"], c["revision"]) for c in result.lines("changed")} == {
        ("kuberay-operator", "configmap/llm-workers", revision),
        ("kuberay-operator", "rayservice/own", "1"),
    }
    ending = f"(overrode kuberay-operator, from configmap/llm-workers at revision {revision})"
    assert any(message.endswith(ending) for message in ns.events("DriftCorrected"))
