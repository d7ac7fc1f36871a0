"""`graceful` when the head cannot be asked. Whatever goes wrong, no running worker is named."""

import json

import pytest
from wsproto.connection import Connection, ConnectionType
from wsproto.events import BytesMessage

from reconciler.kube.api import Api
from reconciler.model.ray import Drain
from reconciler.observe.decode import decode_cluster
from reconciler.ray.head import ask_ray
from tests.lab.command import timeout
from tests.lab.identity import connect, within
from tests.lab.proxy import forward, hang, html, reset, status
from tests.lab.snapshots import NOW

EXEC = r"GET .*/exec\?"
WORKERS = {"w-bbbbb": "ready", "w-ccccc": "idle", "w-ddddd": "pending"}
SUCCESS = b'\x03{"status": "Success"}'
NO_NODES = {"version": "2.60.0", "replicas": {}, "nodes": {}, "refused": {}}
NO_NODES |= {"actors": [], "groups": [], "accepted": [], "builds": [], "deployments": {}}


def with_head(ns, name="llm", desired=1):
    ns.managed(name, live={"gpu": (3, 0, 4)}, desired={"gpu": (desired, 0, 4)})
    for pod, state in WORKERS.items():
        ns.worker(f"{name}-{pod}", state, cluster=f"{name}-active")
    ns.head(f"{name}-head", f"{name}-active")


def says(*messages, cut=None):
    """The stream of an exec, which then ends."""

    def fault(exchange):
        server = Connection(ConnectionType.SERVER)
        frames = b"".join(server.send(BytesMessage(each)) for each in messages)
        exchange.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\n\r\n" + frames[:cut])
        exchange.close_connection = True

    return fault


def output(account):
    return b"\x01\nraydrift " + json.dumps(account).encode() + b"\n"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (forward, "does not have a host assigned"),
        (reset, "Cannot reach the API server"),
        (status(429), "HTTP 429"),
        (html(200), "HTTP 200"),
        (says(output(NO_NODES)), "cut short"),
        (says(output(NO_NODES), SUCCESS, cut=-3), "cut short"),
        (says(output(NO_NODES)[:-9], SUCCESS), "cut short or unreadable"),
        (says(output(NO_NODES | {"actors": None}), SUCCESS), "cut short or unreadable"),
        (says(output(NO_NODES), SUCCESS), "not whole"),
        (says(b"\x01" + b"x" * (17 << 20), SUCCESS), "too large"),
        (says(b"\x02Trace\nBad \x1b[2Jtoken\n", b'\x03{"status": "Failure"}'), r"Bad \x1b[2Jtoken"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_reply_that_is_not_whole_lets_only_the_pending_pod_go(ns, api, raydrift, fault, cause):
    with_head(ns)
    api.on(EXEC, fault)
    assert cause in raydrift("run", status=0).message("held", reason="ray-unreachable")
    assert ns.counts() == (2, 0, 4)
    assert ns.named_for_deletion() == ["llm-w-ddddd"]
    assert len(api.seen(EXEC)) == 1


@pytest.mark.parametrize("pods", [{"pods": ["list"]}, {}])
def test_without_the_permission_the_hold_names_it(ns, raydrift, as_account, pods):
    with_head(ns)
    kubeconfig = as_account(
        {"rayservices.ray.io": ["list"], "configmaps": ["list", "get"], **pods}
        | {"rayclusters.ray.io": ["list", "get", "patch"]}
    )
    result = raydrift("run", status=0, KUBECONFIG=kubeconfig)
    assert "`get` and `create` on pods/exec" in result.message("held", reason="ray-unreachable")
    assert ns.counts() == (2 if pods else 3, 0, 4)


@pytest.mark.parametrize("pods", [{"pods": ["list"]}, {}])
def test_a_diff_that_may_not_exec_says_what_would_go_and_is_not_held(
    ns, raydrift, as_account, pods
):
    with_head(ns)
    reads = dict.fromkeys(
        ["rayservices.ray.io", "rayclusters.ray.io", "configmaps"], ("list", "get")
    )
    result = raydrift(
        "diff", "-o", "json", "--fail-on=held", KUBECONFIG=as_account(reads | pods), status=1
    )
    (service,) = result.json["services"]
    (group,) = service["clusters"][0]["groups"]
    going = ["llm-w-ddddd", "llm-w-ccccc"] if pods else []
    assert service["state"] == "patched"
    assert group["next"]["replicas"] == 1
    assert group["remove"] == going
    assert "The run will ask Ray" in service["warnings"][0]


def test_a_shrink_with_no_answer_fails_the_run_although_ray_is_then_out_of_reach(ns, api, raydrift):
    with_head(ns, desired=2)  # only the Pending pod goes

    def outage(exchange):
        ns.set_state("llm-w-ddddd", "idle")
        api.on("GET .*/rayservices", status(403))
        status(503)(exchange)

    api.on("PATCH", outage)
    assert "may have been applied" in raydrift("run", status=4).stderr


def test_many_drains_go_in_several_execs_that_each_pass_a_proxy(plane, ns, api, tmp_path):
    with_head(ns)
    head = {"pod": "h", "head": True, "started": 1, "labels": {}, "status": "IDLE"}
    head |= {"total": {}, "free": {}, "activity": [], "metrics": ["", 0]}
    api.on(EXEC, says(output(NO_NODES | {"nodes": {"0": head}}), SUCCESS))
    client = Api(connect(plane.write_kubeconfig(tmp_path / "config", url=api.url)), within(60))
    drains = [Drain("pod", f"{number:04x}" * 14, False, NOW) for number in range(50)]
    assert ask_ray(client, decode_cluster(ns.get("RayCluster", "llm-active")), drains).nodes
    paths = [request.path for request in api.seen(EXEC)]
    longest_names = 3 * 63  # of the namespace, the pod and its container
    assert sum(path.count(f"command={int(NOW.timestamp())}:") for path in paths) == 50
    assert max(map(len, paths)) + longest_names < 8000


def test_the_exec_goes_into_rays_container_and_not_into_the_pods_first(ns, api, raydrift):
    with_head(ns)
    raydrift("diff", status=1)
    (request,) = api.seen(EXEC)
    assert "container=ray&" in request.path


def test_only_a_cluster_that_would_lose_a_running_worker_is_asked(ns, api, raydrift):
    for name, desired in (("same", 3), ("grows", 4), ("pending", 2), ("paused", 1), ("llm", 1)):
        with_head(ns, name, desired)
    ns.annotate("paused", "raydrift.io/paused-until", "2999-01-01T00:00:00Z")
    assert "hold ray-unreachable" in raydrift("diff", status=1).stdout
    raydrift("run", status=0)
    assert ["/llm-head/" in request.path for request in api.seen(EXEC)] == [True, True]


def test_a_hung_head_delays_no_other_service_and_gives_its_permit_back(ns, api, raydrift):
    with_head(ns, "a-hung")
    ns.set_state("a-hung-w-ddddd", "idle")
    with_head(ns, "grows", 4)
    with_head(ns, "shrinks", 2)
    api.on(EXEC, hang)
    result = raydrift("run", timeout(12), "--max-shrinks=1", status=0)
    assert "did not answer" in result.message("held", service="a-hung")
    assert [ns.counts(f"{name}-active")[0] for name in ("a-hung", "grows", "shrinks")] == [3, 4, 2]
    order = [request.path for request in api.seen(r"PATCH .*/grows-active|GET .*a-hung-workers")]
    assert "grows-active" in order[0]  # before the hung service's next step


def test_diff_hands_out_no_more_permits_after_it_has_asked_ray(ns, raydrift):
    for name in "abc":
        with_head(ns, name)
    services = raydrift("diff", "--max-shrinks=1", "-o", "json").json["services"]
    assert sorted(each["clusters"][0]["groups"][0]["next"]["replicas"] for each in services) == [
        2,
        3,
        3,
    ]
