"""A proxy spoils requests to the real API server. Runs stay truthful, and the next converges."""

import gzip
import json
import signal
import threading

import pytest

from reconciler.kube.api import PAGE_ITEMS
from tests.lab import proxy as faults
from tests.lab.command import WHOLE_POLICY, finish, timeout
from tests.lab.process import wait_until

ONE, TWO = (1, 1, 1), (2, 2, 2)
LIST, PATCH = r"GET .*/rayclusters\?", "PATCH .*/rayclusters/"
NO_PUSH = {"RAYDRIFT_PUSHGATEWAY": None}  # so it does not list from the cache, which has no pages


@pytest.mark.parametrize("request_kind", [LIST, PATCH], ids=["list", "patch"])
def test_a_passing_fault_is_overcome(ns, api, raydrift, metrics, request_kind):
    ns.managed()
    api.on(request_kind, faults.reset, times=1)
    result = raydrift("run", status=0)
    assert ns.counts() == TWO
    assert len(result.lines("changed")) == 3
    assert metrics().by("result", "patches") == {"applied": 1, "failed": 0}


@pytest.mark.parametrize("request_kind", [LIST, PATCH], ids=["list", "patch"])
def test_a_fault_that_no_socket_timeout_ends_is_reported_and_the_next_run_converges(
    ns, api, raydrift, metrics, request_kind
):
    ns.managed()
    api.on(request_kind, faults.trickle_headers)
    result = raydrift("run", timeout(5), status=4)
    assert "Time ran out" in result.message("failed")
    assert ("may have been applied" in result.stderr) == (request_kind == PATCH)
    assert ns.counts() == ONE
    assert result.lines("changed") == []
    assert metrics().value("last_run_success") == 0
    api.heal()
    raydrift("run", status=0)
    assert ns.counts() == TWO
    assert metrics().value("last_run_success") == 1


def test_retry_after_is_obeyed_or_else_the_run_gives_up(ns, api, raydrift):
    ns.managed()
    api.on(LIST, faults.status(429, Retry_After=600), times=1)
    assert "HTTP 429" in raydrift("run", status=4).message("failed")
    assert len(api.seen(LIST)) == 1


def test_a_lost_reply_counts_as_a_patch_and_takes_no_second_step_down(ns, api, raydrift, metrics):
    ns.managed(live={"gpu": (8, 8, 8)})
    api.on(PATCH, faults.lose_reply, times=1)
    result = raydrift("run", "--max-scale-down=1", status=0)
    assert ns.counts() == (7, 2, 7)
    assert len(result.lines("changed")) == 3
    assert metrics().value("live_replicas", field="replicas") == 7
    assert metrics().by("result", "patches") == {"applied": 1, "failed": 0}


@pytest.fixture
def two_pages(ns):
    """ConfigMaps are the cheapest way to fill a page. The service's own sorts last."""
    ns.managed()
    for number in range(PAGE_ITEMS):
        ns.configmap(f"filler-{number}", "workerGroupSpecs: [{groupName: gpu}]" + "\n#" * 100)


def test_lists_are_paged_and_gzipped_and_requests_do_not_follow_services(
    ns, api, raydrift, two_pages
):
    for number in range(20):
        ns.managed(f"more-{number}", live={"gpu": TWO})
    raydrift("run", *WHOLE_POLICY, "--observe", status=0, **NO_PUSH)
    assert len(api.requests) == 5
    first, second = api.seen("configmaps")
    assert first.reply_headers["Content-Encoding"] == "gzip"
    assert "continue=" in second.path


def test_an_expired_continue_token_starts_the_list_again(ns, api, raydrift, two_pages):
    api.on("continue=", faults.status(410, "Expired"), times=1)
    raydrift("run", *WHOLE_POLICY, status=0, **NO_PUSH)
    assert len(api.seen(r"configmaps\?")) == 4
    assert ns.counts() == TWO
    api.on("continue=", faults.status(410, "Expired"))
    assert "HTTP 410" in raydrift("run", status=4, **NO_PUSH).message("failed")


def test_a_stale_list_from_the_cache_causes_no_patch(ns, api, raydrift):
    ns.managed(live={"gpu": (6, 0, 6)}, desired={"gpu": (0, 0, 6)})

    def stale(exchange):
        reply = exchange.upstream()
        ns.desire(gpu=(6, 0, 6))
        exchange.answer(*reply)

    api.on(r"configmaps\?.*resourceVersion=0", stale)
    assert raydrift("run", *WHOLE_POLICY, status=0).summary["in_sync"] == 1
    assert len(api.seen("resourceVersion=0")) == 4
    assert api.seen(PATCH) == []


@pytest.mark.parametrize("command", ["diff", "run llm", "run --wait=1", "wait llm"])
def test_a_command_that_does_not_repeat_never_reads_the_cache(ns, api, raydrift, command):
    ns.managed()
    raydrift(*command.split(), timeout(4))
    assert api.seen(LIST)
    assert api.seen("resourceVersion=0") == []


def test_a_named_service_is_read_without_its_neighbours(ns, api, raydrift):
    for name in ("llm", "other"):
        ns.managed(name)
        ns.worker(f"{name}-worker", cluster=f"{name}-active")
    sent = items_sent(api)
    raydrift("diff", "llm", status=1)
    assert sorted(sent) == ["llm", "llm-active", "llm-worker", "llm-workers"]


def items_sent(api):
    """The names in every list from now on."""
    sent = []

    def record(exchange):
        status, headers, body = exchange.upstream()
        plain = gzip.decompress(body) if "Content-Encoding" in headers else body
        sent.extend(item["metadata"]["name"] for item in json.loads(plain)["items"])
        exchange.answer(status, headers, body)

    api.on("GET", record)
    return sent


def test_unrelated_configmaps_and_job_clusters_are_never_sent(ns, api, raydrift):
    service = ns.managed()
    ns.configmap("unrelated", "x", labelled=False)
    spec = service["spec"]["rayClusterConfig"]
    ns.cluster("of-a-job", service, spec, labels={"ray.io/originated-from-crd": "RayJob"})
    sent = items_sent(api)
    raydrift("diff", status=1)
    assert sorted(sent) == ["llm", "llm-active", "llm-workers"]


def test_a_hanging_service_or_namespace_does_not_stop_the_rest(
    ns, new_namespace, api, raydrift, metrics
):
    dark = new_namespace()
    for name in ("llm", "stuck"):
        ns.managed(name)
    api.on(f"/{dark.name}/|PATCH .*/stuck-active", faults.hang)
    raydrift("run", "-n", dark.name, "-n", ns.name, timeout(6), status=4)
    assert metrics().states() == {"llm": "patched", "stuck": "failed"}
    assert metrics().by("rayservice", "drift_remaining") == {"llm": 0, "stuck": 3}


@pytest.mark.parametrize(
    "stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name
)
def test_a_run_stopped_halfway_leaves_whole_patches_and_the_next_finishes(
    ns, api, raydrift, metrics, stop
):
    names = [f"s{number}" for number in range(14)]
    for name in names:
        ns.managed(name)
    stuck = threading.Semaphore(0)
    api.on(PATCH, faults.forward, times=3)
    api.on(PATCH, faults.after(stuck.release, faults.hang))
    process = raydrift.start("run")
    for _ in range(11):
        assert stuck.acquire(timeout=60)
    wait_until(lambda: len(ns.all("Event")) == 3, "the first patches")
    process.send_signal(stop)
    result = finish(process)

    assert sorted(ns.counts(f"{name}-active") for name in names) == [ONE] * 11 + [TWO] * 3
    assert len(result.lines("changed")) == 9
    if stop == signal.SIGKILL:
        assert result.status == -9
        assert metrics().samples == []
    else:
        assert result.status == 4
        assert result.summary["failed"] == 11
        assert all(stop.name in line["message"] for line in result.lines("failed"))
        assert sorted(metrics().by("rayservice", "drift_remaining").values()) == [0] * 3 + [3] * 11
        assert metrics().value("last_run_success") == 0
    api.heal()
    raydrift("run", status=0)
    assert {ns.counts(f"{name}-active") for name in names} == {TWO}
