"""Each way in which a request can fail, once, below the command."""

import time
import tracemalloc

import pytest

from reconciler.act.patch import send_patch
from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError
from reconciler.kube.api import Api
from reconciler.kube.credentials import load_credentials
from reconciler.kube.resources import CLUSTERS, CONFIGMAPS
from reconciler.kube.transport import Transport
from reconciler.model.outcome import Result
from reconciler.model.policy import Policy
from reconciler.observe.fleet import FleetReader
from tests.lab import proxy as faults
from tests.lab.identity import connect, within
from tests.lab.snapshots import plan

PASSING = {
    "429": faults.status(429, Retry_After=1),
    "500": faults.status(500),
    "reset": faults.reset,
    "hang": faults.hang,
    "stall": faults.stall,
    "cut off": faults.cut_off,
    "html 502": faults.html(502),
    "html 200": faults.html(200),
}
FINAL = {
    "html 403": (faults.html(403), "Not allowed to list"),
    "html 404": (faults.html(404), "HTTP 404: no details"),
    "redirect": (faults.status(302, Location="/login"), "HTTP 302"),
}


@pytest.fixture
def client(plane, api, tmp_path):
    def connect(seconds=6):
        kubeconfig = plane.write_kubeconfig(tmp_path / "config", url=api.url)
        transport = Transport(load_credentials(str(kubeconfig), None))
        return Api(transport, Deadline(time.monotonic() + seconds, "Time ran out."))

    return connect


def names(client, ns, resource=CLUSTERS):
    return client.list_all(resource, ns.name, lambda raw: raw["metadata"]["name"])


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_a_list_is_tried_again(ns, api, client, fault):
    ns.managed()
    api.on("GET", fault, times=1)
    assert names(client(), ns) == ["llm-active"]
    assert len(api.requests) == 2


@pytest.mark.parametrize(("fault", "sentence"), FINAL.values(), ids=FINAL)
def test_a_refusal_is_final_and_a_proxys_page_is_not_quoted(
    plane, ns, api, client, fault, sentence
):
    api.on("GET", fault)
    with pytest.raises(RaydriftError, match=sentence) as caught:
        names(client(), ns)
    assert plane.token not in str(caught.value)
    assert len(api.requests) == 1


def test_a_lasting_fault_ends_after_six_tries(plane, ns, api, client):
    api.on("GET", faults.html(200))
    with pytest.raises(RaydriftError, match="not from Kubernetes") as caught:
        names(client(60), ns)
    assert plane.token not in str(caught.value)
    assert len(api.requests) == 6


def test_a_list_that_arrives_steadily_may_take_more_than_a_third_of_the_time(ns, api, client):
    ns.managed()
    api.on("GET", faults.steadily(seconds=4))
    assert names(client(9), ns) == ["llm-active"]
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    ("fault", "result", "may_pass"),
    [
        (faults.status(429), Result.REFUSED, True),
        (faults.status(500), Result.UNKNOWN, True),
        (faults.reset, Result.UNKNOWN, True),
        (faults.hang, Result.UNKNOWN, True),
        (faults.cut_off, Result.UNKNOWN, True),
        (faults.html(200), Result.UNKNOWN, True),
        (faults.html(403), Result.REFUSED, False),
        (faults.status(409, "Conflict"), Result.CONFLICT, False),
    ],
    ids=["429", "500", "reset", "hang", "cut off", "html 200", "html 403", "409"],
)
def test_a_patch_is_sent_once_and_its_result_says_what_is_known(
    ns, api, client, fault, result, may_pass
):
    ns.managed()
    (snapshot,) = FleetReader(client(), None).list_namespace(ns.name, frozenset()).complete
    api.on("PATCH", fault)
    (cluster,), owner = plan(snapshot).clusters, snapshot.service.uid
    patch = send_patch(client(3), cluster, owner, Policy(), dry_run=False)
    assert patch.result == result
    assert patch.setback == may_pass
    assert len(api.seen("PATCH")) == 1


def test_a_list_is_not_held_whole(plane, ns):
    large = [f"b-{number:03}" for number in range(40)]
    for name in large:
        ns.configmap(name, "x" * 500_000, labelled=False)
    api = Api(connect(plane.kubeconfig), within(60))
    tracemalloc.start()
    try:
        assert names(api, ns, CONFIGMAPS) == large
        assert tracemalloc.get_traced_memory()[1] < 20 * 500_000
    finally:
        tracemalloc.stop()
        ns.plane.request("DELETE", ns.path("ConfigMap"))
