"""Scale-downs under load, with no safety option given and only the chart's permissions."""

import re
import secrets
from contextlib import contextmanager

import pytest

from reconciler.model.ray import LabelRule, NodeState
from reconciler.ray.decode import decode_ray_state
from reconciler.ray.head import probe_command
from reconciler.rules.removal import DRAIN_MARK
from tests.lab.admission import slow_new_pods
from tests.lab.command import Command
from tests.lab.namespace import Namespace
from tests.lab.node import images
from tests.lab.node.ray import ON_EITHER_CARD, ON_TWO_WORKERS_WITH_NO_PROXY, PATIENCE, Serving
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

# Two kinds of work that no proxy betrays. Each is pinned to one worker, by its address.
OTHER_WORK = """
import sys, time, ray
ray.init(namespace="other", log_to_driver=False)
bundle, actor = ({f"node:{address}": 0.01} for address in sys.argv[1:])
group = ray.util.placement_group([bundle | {"CPU": 1}], name="reserved", lifetime="detached")
group.wait(120)

@ray.remote(num_cpus=1, resources=actor)
class Loading:
    def __init__(self):
        time.sleep(3600)

Loading.options(name="loading", lifetime="detached").remote()
while ray.available_resources()[next(iter(actor))] == 1:
    time.sleep(0.2)
"""
END_OTHER_WORK = """
import ray
ray.init(namespace="other", log_to_driver=False)
ray.util.remove_placement_group(ray.util.get_placement_group("reserved"))
ray.kill(ray.get_actor("loading"))
"""


def size(replicas):
    return replicas, 0, 8


@contextmanager
def serving(plane, workers=1, **kind):
    llm = Serving(Namespace(plane, f"graceful-{secrets.token_hex(2)}"), size(workers), **kind)
    yield llm
    llm.ns.delete("RayService", "llm")


def with_the_charts_account(release, folder):
    """The command, so that a story need not wait a minute for each run."""
    ns = release.ns
    (account,) = (a for a in ns.all("ServiceAccount") if release.name in a["metadata"]["name"])
    user = {"token": ns.plane.token_of(ns.name, account["metadata"]["name"])}
    kubeconfig = ns.plane.write_kubeconfig(folder / "account", user=user, namespace=ns.name)
    return Command(folder, {"KUBECONFIG": kubeconfig})


def as_a_person(ns, folder):
    kubeconfig = ns.plane.write_kubeconfig(folder / "person", namespace=ns.name)
    return Command(folder, {"KUBECONFIG": kubeconfig})


def holds(run):
    return {line["reason"]: line["message"] for line in run.lines("held")}


def run_until_in_sync(raydrift):
    """The reasons of every hold on the way, which one `run --wait` follows."""
    with raydrift.start("run", "--wait", 420) as process:
        log = process.communicate()[1]
    assert process.returncode == 0, log
    return set(re.findall(r": hold ([a-z-]+):", log))


def replace_workers(raydrift, *arguments):
    with raydrift.start("replace", "llm", *arguments, "--timeout=420") as process:
        said, log = process.communicate()
    assert process.returncode == 0, said + log


def test_no_request_is_lost_through_every_kind_of_scale_down(plane, install, tmp_path):
    """One story, because each step needs the workers that the last one left."""
    with serving(plane, movable=True, serve=ON_EITHER_CARD) as llm:
        llm.ns.set_counts(llm.cluster(), size(4))
        llm.wait_for_workers(4)
        llm.scale_model(2)
        busy = llm.wait_for_replicas(2)
        llm.ns.desire(gpu=size(4), spare=size(0))
        release = install(llm.ns, suspend=True)
        raydrift = with_the_charts_account(release, tmp_path)
        with llm.traffic() as requests:
            workers_with_other_work_stay(llm, raydrift, busy)
            four_become_the_two_that_are_busy(llm, release, busy)
            a_shrink_below_serves_need_is_held(llm, raydrift, busy)
            a_scale_below_serves_need_is_held(llm, as_a_person(llm.ns, tmp_path), busy)
            a_stuck_scale_up_is_undone(llm, raydrift, busy)
            a_growth_is_corrected_at_once(llm, raydrift, busy)
            a_move_between_groups_is_half_taken_back(llm, raydrift, busy)
            a_replica_that_is_loading_is_not_drained(llm, raydrift)
            the_cronjob_moves_both_replicas_back(llm, release)
        assert requests.lost == []


def workers_with_other_work_stay(llm, raydrift, busy):
    bundle, actor = sorted(set(llm.pods()) - busy)
    addresses = [llm.pods()[name]["status"]["podIP"] for name in (bundle, actor)]
    llm.in_head(images.RAY_PYTHON, "-c", OTHER_WORK, *addresses)
    llm.ns.desire(gpu=size(2), spare=size(0))
    message = holds(raydrift("run", status=0))["workers-busy"]
    assert f'{bundle} holds a bundle of placement group "reserved"' in message
    assert f'{actor} holds actor "loading"' in message
    assert (llm.counts(), llm.ns.named_for_deletion(llm.cluster())) == (size(4), [])
    llm.in_head(images.RAY_PYTHON, "-c", END_OTHER_WORK)

    def would_go():
        (cluster,) = raydrift("diff", "-o", "json", status=1).json["services"][0]["clusters"]
        return set(cluster["groups"][0]["remove"]) == {bundle, actor}

    wait_until(would_go, "`diff` to list the two idle workers", **PATIENCE)
    llm.wait_for_workers(4)  # it drained none


def four_become_the_two_that_are_busy(llm, release, busy):
    idle = set(llm.pods()) - busy
    run = release.run_now()
    assert (set(run.lines("removing")[0]["pods"]), run.summary["patched"]) == (idle, 1)
    llm.wait_for_workers(2)
    assert (set(llm.pods()), release.run_now().summary["in_sync"]) == (busy, 1)
    assert llm.ns.named_for_deletion(llm.cluster()) == []
    workers = {
        each: release.metrics().value("workers", group="gpu", status=each)
        for each in ("running", "ready")
    }
    assert workers == {"running": 2, "ready": 2}


def a_shrink_below_serves_need_is_held(llm, raydrift, busy):
    llm.ns.desire(gpu=size(1), spare=size(0))
    message = holds(raydrift("run", status=0))["workers-busy"]
    for pod in busy:
        assert f'{pod} holds a Serve replica of "model/Model", for which no other' in message
    assert (llm.counts(), llm.ns.named_for_deletion(llm.cluster())) == (size(2), [])


def a_scale_below_serves_need_is_held(llm, person, busy):
    llm.ns.desire(gpu=size(2), spare=size(0))
    said = person("scale", "llm", "gpu=1", "--for", "1h", status=5).stdout
    assert "hold workers-busy" in said
    assert f"Policy: that of installation {llm.ns.name}.drift-" in said
    person("resume", "llm", status=0)
    assert (llm.counts(), set(llm.pods())) == (size(2), busy)


def a_growth_is_corrected_at_once(llm, raydrift, busy):
    """The new pods stay Pending, since this machine could not run them all."""
    with llm.no_room_for_new_pods(), slow_new_pods(llm.ns):
        llm.ns.desire(gpu=(22, 0, 22), spare=size(0))
        raydrift("run", status=0)
        wait_until(lambda: len(llm.pods()) > 2, "KubeRay to begin")
        llm.ns.desire(gpu=size(2), spare=size(0))
        assert run_until_in_sync(raydrift) == {"waiting-for-workers"}
    assert (llm.counts(), set(llm.pods())) == (size(2), busy)


def a_stuck_scale_up_is_undone(llm, raydrift, busy):
    def wait_for_pods(count):
        wait_until(lambda: len(llm.pods()) == count, f"{count} pods", **PATIENCE)

    with llm.no_room_for_new_pods():
        for stuck, pods in (((5, 0), 5), ((0, 2), 4)):
            llm.ns.desire(gpu=size(stuck[0]), spare=size(stuck[1]))
            raydrift("run", status=0)
            wait_for_pods(pods)
            waiting = {"waiting-for-workers"} if stuck[1] else set()
            assert set(holds(raydrift("run", status=0))) == waiting
            llm.ns.desire(gpu=size(2), spare=size(0))
            assert raydrift("run", status=0).summary["patched"] == 1
            wait_for_pods(2)
            assert set(llm.pods()) == busy


def a_move_between_groups_is_half_taken_back(llm, raydrift, busy):
    llm.ns.desire(gpu=size(0), spare=size(2))

    def both_drain():
        raydrift("run", status=0)
        return set(llm.ns.named_for_deletion(llm.cluster())) == {DRAIN_MARK + pod for pod in busy}

    wait_until(both_drain, "the drains to begin", seconds=420, every=3)
    assert llm.counts() == size(2)
    llm.ns.desire(gpu=size(1), spare=size(2))  # so one drained pod is removed, and one replaced
    assert run_until_in_sync(raydrift) == {"draining"}
    llm.wait_for_workers(3)
    assert (llm.counts(), set(llm.pods()) & busy) == (size(1), set())
    assert ["-spare-" in pod for pod in llm.busy_workers()] == [True, True]


def a_replica_that_is_loading_is_not_drained(llm, raydrift):
    """It takes the one free worker, and would have room on the next."""
    (loading,) = set(llm.pods()) - llm.busy_workers()
    placed = {"label_selector": {"card": "none"}, "fallback_strategy": [{"label_selector": {}}]}
    endless = {"name": "Endless", "ray_actor_options": {"num_cpus": 1} | placed}
    application = {"name": "slow", "route_prefix": "/slow", "import_path": "model:never_loads"}
    llm.scale_model(2, application | {"deployments": [endless]})

    def work():
        return next((each for each in ask_head(llm).work if "Endless" in each.what), None)

    (need,) = wait_until(work, "the replica to be placed", **PATIENCE).needs
    assert need.selectors == ((LabelRule("card", frozenset(["none"])),), ())
    llm.ns.desire(gpu=size(1), spare=size(3))
    raydrift("run", status=0)
    llm.wait_for_workers(4)
    llm.ns.desire(gpu=size(0), spare=size(3))
    message = holds(raydrift("run", status=0))["workers-busy"]
    assert f'{loading} holds a Serve replica of "slow/Endless", which is still loading' in message
    llm.ns.desire(gpu=size(1), spare=size(3))
    llm.scale_model(2)
    wait_until(lambda: not work(), "the replica to stop", **PATIENCE)


def the_cronjob_moves_both_replicas_back(llm, release):
    llm.ns.desire(gpu=size(2), spare=size(0))
    wait_until(lambda: release.run_now().summary["in_sync"], "the move", seconds=420, every=5)
    llm.wait_for_workers(2)
    assert ["-gpu-" in pod for pod in llm.busy_workers()] == [True, True]


def test_a_model_that_spans_workers_and_has_no_proxies_keeps_them(plane, install, tmp_path):
    with serving(plane, workers=3, serve=ON_TWO_WORKERS_WITH_NO_PROXY) as llm:
        llm.wait_for_workers(3)
        account = ask_head(llm)
        (model,) = (work for work in account.work if "Model" in work.what)
        its_workers = {node.pod for node in account.nodes if node.id in model.nodes}
        assert (len(its_workers), llm.ready_workers()) == (2, set())
        release = install(llm.ns, suspend=True)
        with llm.traffic() as requests:
            llm.ns.desire(gpu=size(1))
            assert "workers-busy" in holds(release.run_now())
            llm.wait_for_workers(2)
            assert "workers-busy" in holds(release.run_now())
            assert (llm.counts(), set(llm.pods())) == (size(2), its_workers)

            llm.ns.desire(gpu=size(2))
            (second,) = (n.pod for n in account.nodes if n.id in model.nodes - model.anchors)
            replace_workers(as_a_person(llm.ns, tmp_path), second, "--max-surge=2")
            llm.wait_for_workers(2)
        assert (llm.counts(), set(llm.pods()) & its_workers, requests.lost) == (size(2), set(), [])


def test_under_autoscaling_a_half_busy_replica_of_two_hosts_stays(plane, tmp_path):
    with serving(plane, autoscaling=True, hosts=2) as llm:
        llm.wait_for_workers(2)
        half_busy, raydrift = set(llm.pods()), as_a_person(llm.ns, tmp_path)
        llm.ns.desire(gpu=(None, 2, 2))
        raydrift("run", status=0)
        llm.wait_for_workers(4)
        with llm.traffic() as requests:
            llm.ns.desire(gpu=(None, 1, 1))
            assert run_until_in_sync(raydrift) == {"draining"}
            llm.wait_for_workers(2)
        assert (llm.counts()[1:], set(llm.pods()), requests.lost) == ((1, 1), half_busy, [])


def test_a_replica_of_two_hosts_stays_or_goes_whole(plane, install, tmp_path):
    with serving(plane, movable=True, hosts=2) as llm:
        llm.wait_for_workers(2)
        half_busy = set(llm.pods())
        llm.ns.set_counts(llm.cluster(), size(2))
        llm.wait_for_workers(4)
        release = install(llm.ns, suspend=True)
        raydrift = with_the_charts_account(release, tmp_path)
        with llm.traffic() as requests:
            llm.ns.desire(gpu=size(0))
            assert "workers-busy" in holds(raydrift("run", status=0))
            llm.wait_for_workers(2)
            assert (llm.counts(), set(llm.pods())) == (size(1), half_busy)
            llm.ns.desire(gpu=size(1))
            replace_workers(raydrift, min(half_busy - llm.busy_workers()))
            llm.wait_for_workers(2)
            assert (llm.counts(), set(llm.pods()) & half_busy) == (size(1), set())
            llm.ns.desire(gpu=size(0), spare=size(1))
            assert "draining" in run_until_in_sync(raydrift)
            llm.wait_for_workers(1)
        assert requests.lost == []


def test_on_an_older_ray(plane, install, tmp_path):
    with serving(plane, version=images.OLD_RAY_VERSION) as llm:
        (busy,) = llm.pods()
        llm.ns.set_counts(llm.cluster(), size(2))
        llm.wait_for_workers(2)
        release = install(llm.ns, suspend=True)
        raydrift = with_the_charts_account(release, tmp_path)
        with llm.traffic() as requests:
            nothing_is_drained_that_could_not_be_removed(llm, raydrift, tmp_path)
            the_drain_of_a_killed_run_is_finished(llm, raydrift, busy)
            the_idle_worker_goes_and_the_one_that_serve_would_not_leave_stays(llm, raydrift, busy)
            nor_can_that_one_be_replaced(llm, as_a_person(llm.ns, tmp_path), busy)
        assert requests.lost == []


def ask_head(llm, *drains):
    return decode_ray_state(llm.in_head(*probe_command(), "60", *drains).encode(), head_serves=True)


def ray_nodes(llm, *drains):
    return {node.pod: node for node in ask_head(llm, *drains).nodes if not node.head}


def nothing_is_drained_that_could_not_be_removed(llm, raydrift, folder):
    reads = dict.fromkeys(
        ["rayservices.ray.io", "rayclusters.ray.io", "configmaps", "pods"], ("list", "get")
    )
    user = {"token": llm.ns.account("no-patch", reads | {"pods/exec": ["get", "create"]})}
    kubeconfig = llm.ns.plane.write_kubeconfig(folder / "reads", user=user, namespace=llm.ns.name)
    llm.ns.desire(gpu=size(1))
    assert raydrift("run", "--dry-run", status=0).lines("would drain")
    assert "Not allowed to patch" in raydrift("run", status=4, KUBECONFIG=kubeconfig).message(
        "failed"
    )
    assert {node.state for node in ray_nodes(llm).values()} == {NodeState.IDLE, NodeState.BUSY}


def the_drain_of_a_killed_run_is_finished(llm, raydrift, busy):
    """It was killed just after its drain, and the desired count has gone back up since."""
    (idle,) = set(llm.pods()) - {busy}
    marks = {"workersToDelete": [DRAIN_MARK + idle]}
    path = "/spec/workerGroupSpecs/0/scaleStrategy"
    llm.ns.patch("RayCluster", llm.cluster(), [{"op": "add", "path": path, "value": marks}])
    after = ray_nodes(llm, *(f"idle:{node.id}" for node in ray_nodes(llm).values()))
    assert (after[busy].state, after[idle].state is NodeState.IDLE) == (NodeState.BUSY, False)
    llm.ns.desire(gpu=size(2))
    run_until_in_sync(raydrift)
    llm.wait_for_workers(2)
    assert (llm.counts(), idle in llm.pods()) == (size(2), False)


def the_idle_worker_goes_and_the_one_that_serve_would_not_leave_stays(llm, raydrift, busy):
    llm.ns.desire(gpu=size(0))
    message = holds(raydrift("run", status=0))["workers-busy"]
    assert f"only from Ray 2.60 on (this is {images.OLD_RAY_VERSION})" in message
    assert "Lower Serve's replicas until a worker is idle" in message
    llm.wait_for_workers(1)
    assert (llm.counts(), set(llm.pods())) == (size(1), {busy})


def nor_can_that_one_be_replaced(llm, person, busy):
    llm.ns.desire(gpu=size(1))
    plan = person("replace", "llm", busy, "--dry-run", status=0).stdout
    assert "only from Ray 2.60" in " ".join(plan.split())
