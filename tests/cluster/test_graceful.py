"""Scale-downs under load, with no safety option given and only the chart's permissions."""

import secrets
from contextlib import contextmanager

import pytest

from reconciler.model.ray import LabelRule, NodeState
from reconciler.rules.removal import DRAIN_MARK
from tests.lab.admission import slow_new_pods
from tests.lab.node import images
from tests.lab.node.ray import ON_EITHER_CARD, PATIENCE
from tests.lab.node.release import Release
from tests.lab.node.shrinking import (
    as_a_person,
    ask_head,
    holds,
    run_until_in_sync,
    serving,
    size,
    with_the_charts_account,
)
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


def ray_nodes(llm, *drains):
    return {node.pod: node for node in ask_head(llm, *drains).nodes if not node.head}


class TestOnAnOlderRay:
    """Each story finds one busy worker and one idle one, and loses no request."""

    @pytest.fixture(scope="class")
    @staticmethod
    def older(plane):
        with serving(plane, version=images.OLD_RAY_VERSION) as llm:
            yield llm

    @pytest.fixture
    def llm(self, older):
        older.ns.set_counts(older.cluster(), size(2))
        older.wait_for_workers(2)
        with losing_no_request(older):
            yield older

    @pytest.fixture
    def raydrift(self, llm, install, tmp_path):
        return with_the_charts_account(install(llm.ns, suspend=True), tmp_path)

    def test_nothing_is_drained_that_could_not_be_removed(self, llm, raydrift, tmp_path):
        kinds = ["rayservices.ray.io", "rayclusters.ray.io", "configmaps", "pods"]
        rules = dict.fromkeys(kinds, ("list", "get")) | {"pods/exec": ["get", "create"]}
        user = {"token": llm.ns.account("no-patch", rules)}
        reader = llm.ns.plane.write_kubeconfig(tmp_path / "reads", user=user, namespace=llm.ns.name)
        llm.ns.desire(gpu=size(1))
        assert raydrift("run", "--dry-run", status=0).lines("would drain")
        run = raydrift("run", status=4, KUBECONFIG=reader)
        assert "Not allowed to patch" in run.message("failed")
        assert {node.state for node in ray_nodes(llm).values()} == {NodeState.IDLE, NodeState.BUSY}

    def test_the_drain_of_a_killed_run_is_finished(self, llm, raydrift):
        """It was killed just after its drain, and the desired count has gone back up since."""
        (busy,) = llm.busy_workers()
        (idle,) = set(llm.pods()) - {busy}
        marks = {"workersToDelete": [DRAIN_MARK + idle]}
        path = "/spec/workerGroupSpecs/0/scaleStrategy"
        llm.ns.patch("RayCluster", llm.cluster(), [{"op": "add", "path": path, "value": marks}])
        after = ray_nodes(llm, *(f"idle:{node.id}" for node in ray_nodes(llm).values()))
        assert after[busy].state == NodeState.BUSY
        assert after[idle].state is not NodeState.IDLE
        llm.ns.desire(gpu=size(2))
        run_until_in_sync(raydrift)
        llm.wait_for_workers(2)
        assert llm.counts() == size(2)
        assert idle not in llm.pods()

    def test_the_busy_worker_cannot_be_replaced(self, llm, tmp_path):
        llm.ns.desire(gpu=size(2))
        person = as_a_person(llm.ns, tmp_path)
        plan = person("replace", "llm", *llm.busy_workers(), "--dry-run", status=0).stdout
        assert "only from Ray 2.60" in " ".join(plan.split())

    def test_the_idle_worker_goes_and_the_busy_one_stays(self, llm, raydrift):
        busy = llm.busy_workers()
        llm.ns.desire(gpu=size(0))
        message = holds(raydrift("run", status=0))["workers-busy"]
        assert f"only from Ray 2.60 on (this is {images.OLD_RAY_VERSION})" in message
        assert "Lower Serve's replicas until a worker is idle" in message
        llm.wait_for_workers(1)
        assert llm.counts() == size(1)
        assert set(llm.pods()) == busy


# The remaining tests share one service. They come last, so that it does not slow those above, and
# in an order in which each finds the workers that it needs. In any other order they take longer.


@pytest.fixture(scope="module")
def movable(plane):
    """A service whose model can run in either group."""
    with serving(plane, movable=True, serve=ON_EITHER_CARD) as llm:
        yield llm


@pytest.fixture(scope="module")
def release(movable, gateway, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    installed = Release(movable.ns, f"drift-{secrets.token_hex(2)}", gateway, folder)
    installed.apply(suspend=True)
    yield installed
    installed.uninstall()


@pytest.fixture
def chart_command(release, tmp_path):
    return with_the_charts_account(release, tmp_path)


def arrange(llm, *, gpu, spare=0, model_on="gpu"):
    """Brings the service to these counts, and returns the two workers that hold the model."""
    wanted = {"gpu": gpu, "spare": spare}
    llm.ns.desire(gpu=size(gpu), spare=size(spare))
    llm.scale_model(2)
    busy = llm.busy_workers() & workers_of(llm, model_on)
    if len(busy) != 2 or len(workers_of(llm, model_on)) != wanted[model_on]:
        resize(llm, **{model_on: wanted[model_on]})  # so that Serve has no other group to choose
        llm.wait_for_replicas(2)
        llm.wait_until_serving()
    resize(llm, **wanted)
    return llm.wait_for_replicas(2)


def resize(llm, gpu=0, spare=0):
    def resized():
        return len(workers_of(llm, "gpu")) == gpu and len(workers_of(llm, "spare")) == spare

    for position, replicas in enumerate([gpu, spare]):
        llm.ns.set_counts(llm.cluster(), size(replicas), position=position)
    wait_until(resized, f"{gpu} gpu and {spare} spare pods", **PATIENCE)
    llm.wait_for_workers(gpu + spare)


def workers_of(llm, group):
    return {name for name in llm.pods() if f"-{group}-" in name}


@contextmanager
def losing_no_request(llm):
    with llm.traffic() as requests:
        yield
    assert requests.lost == []


def test_workers_with_a_placement_group_or_an_actor_stay(movable, chart_command):
    llm, raydrift = movable, chart_command
    busy = arrange(llm, gpu=4)
    bundle, actor = sorted(set(llm.pods()) - busy)
    addresses = [llm.pods()[name]["status"]["podIP"] for name in (bundle, actor)]

    def would_go():
        (cluster,) = raydrift("diff", "-o", "json", status=1).json["services"][0]["clusters"]
        return set(cluster["groups"][0]["remove"]) == {bundle, actor}

    with losing_no_request(llm):
        llm.in_head(images.RAY_PYTHON, "-c", OTHER_WORK, *addresses)
        try:
            llm.ns.desire(gpu=size(2), spare=size(0))
            message = holds(raydrift("run", status=0))["workers-busy"]
            assert f'{bundle} holds a bundle of placement group "reserved"' in message
            assert f'{actor} holds actor "loading"' in message
            assert llm.counts() == size(4)
            assert llm.ns.named_for_deletion(llm.cluster()) == []
        finally:
            llm.in_head(images.RAY_PYTHON, "-c", END_OTHER_WORK)
        wait_until(would_go, "`diff` to list the two idle workers", **PATIENCE)
        llm.wait_for_workers(4)  # it drained none


def test_the_cronjob_shrinks_four_workers_to_the_two_that_are_busy(movable, release):
    llm = movable
    busy = arrange(llm, gpu=4)
    idle = set(llm.pods()) - busy
    with losing_no_request(llm):
        llm.ns.desire(gpu=size(2), spare=size(0))
        run = release.run_now()
        assert set(run.lines("removing")[0]["pods"]) == idle
        assert run.summary["patched"] == 1
        llm.wait_for_workers(2)
        assert set(llm.pods()) == busy
        assert release.run_now().summary["in_sync"] == 1
    assert llm.ns.named_for_deletion(llm.cluster()) == []
    workers = {
        each: release.metrics().value("workers", group="gpu", status=each)
        for each in ("running", "ready")
    }
    assert workers == {"running": 2, "ready": 2}


def test_a_shrink_below_serves_need_is_held(movable, chart_command):
    llm, raydrift = movable, chart_command
    busy = arrange(llm, gpu=2)
    with losing_no_request(llm):
        llm.ns.desire(gpu=size(1), spare=size(0))
        message = holds(raydrift("run", status=0))["workers-busy"]
    for pod in busy:
        assert f'{pod} holds a Serve replica of "model/Model", for which no other' in message
    assert llm.counts() == size(2)
    assert llm.ns.named_for_deletion(llm.cluster()) == []


def test_a_scale_below_serves_need_is_held_by_the_installations_policy(movable, release, tmp_path):
    llm, person = movable, as_a_person(movable.ns, tmp_path)
    busy = arrange(llm, gpu=2)
    with losing_no_request(llm):
        try:
            said = person("scale", "llm", "gpu=1", "--for", "1h", status=5).stdout
        finally:
            person("resume", "llm", status=0)
    assert "hold workers-busy" in said
    assert f"Policy: that of installation {llm.ns.name}.drift-" in said
    assert llm.counts() == size(2)
    assert set(llm.pods()) == busy


def test_a_stuck_scale_up_is_undone(movable, chart_command):
    llm, raydrift = movable, chart_command
    busy = arrange(llm, gpu=2)

    def wait_for_pods(count):
        wait_until(lambda: len(llm.pods()) == count, f"{count} pods", **PATIENCE)

    with losing_no_request(llm), llm.no_room_for_new_pods():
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


def test_a_growth_that_is_corrected_at_once_keeps_the_busy_workers(movable, chart_command):
    """The new pods stay Pending, since this machine could not run them all."""
    llm, raydrift = movable, chart_command
    busy = arrange(llm, gpu=2)
    with losing_no_request(llm), llm.no_room_for_new_pods(), slow_new_pods(llm.ns):
        llm.ns.desire(gpu=(22, 0, 22), spare=size(0))
        raydrift("run", status=0)
        wait_until(lambda: len(llm.pods()) > 2, "KubeRay to begin")
        llm.ns.desire(gpu=size(2), spare=size(0))
        assert run_until_in_sync(raydrift) == {"waiting-for-workers"}
    assert llm.counts() == size(2)
    assert set(llm.pods()) == busy


def test_a_move_that_is_half_taken_back_keeps_no_drained_worker(movable, chart_command):
    llm, raydrift = movable, chart_command
    busy = arrange(llm, gpu=2)

    def both_drain():
        raydrift("run", status=0)
        return set(llm.ns.named_for_deletion(llm.cluster())) == {DRAIN_MARK + pod for pod in busy}

    with losing_no_request(llm):
        llm.ns.desire(gpu=size(0), spare=size(2))
        wait_until(both_drain, "the drains to begin", seconds=420, every=3)
        assert llm.counts() == size(2)
        llm.ns.desire(gpu=size(1), spare=size(2))  # so one drained pod is removed, and one replaced
        assert run_until_in_sync(raydrift) == {"draining"}
        llm.wait_for_workers(3)
    assert llm.counts() == size(1)
    assert set(llm.pods()) & busy == set()
    assert ["-spare-" in pod for pod in llm.busy_workers()] == [True, True]


def test_a_replica_that_is_loading_is_not_drained(movable, chart_command):
    """It takes the one free worker, and would have room on the next."""
    llm, raydrift = movable, chart_command
    busy = arrange(llm, gpu=1, spare=2, model_on="spare")
    (loading,) = set(llm.pods()) - busy
    placed = {"label_selector": {"card": "none"}, "fallback_strategy": [{"label_selector": {}}]}
    endless = {"name": "Endless", "ray_actor_options": {"num_cpus": 1} | placed}
    application = {"name": "slow", "route_prefix": "/slow", "import_path": "model:never_loads"}

    def work():
        return next((each for each in ask_head(llm).work if "Endless" in each.what), None)

    with losing_no_request(llm):
        llm.scale_model(2, application | {"deployments": [endless]})
        (need,) = wait_until(work, "the replica to be placed", **PATIENCE).needs
        assert need.selectors == ((LabelRule("card", frozenset(["none"])),), ())
        llm.ns.desire(gpu=size(1), spare=size(3))
        raydrift("run", status=0)
        llm.wait_for_workers(4)
        llm.ns.desire(gpu=size(0), spare=size(3))
        message = holds(raydrift("run", status=0))["workers-busy"]
        reason = f'{loading} holds a Serve replica of "slow/Endless", which is still loading'
        assert reason in message
        llm.scale_model(2)
        wait_until(lambda: not work(), "the replica to stop", **PATIENCE)


def test_the_cronjob_moves_both_replicas_to_another_group(movable, release):
    llm = movable
    arrange(llm, gpu=1, spare=3, model_on="spare")
    with losing_no_request(llm):
        llm.ns.desire(gpu=size(2), spare=size(0))
        wait_until(lambda: release.run_now().summary["in_sync"], "the move", seconds=420, every=5)
        llm.wait_for_workers(2)
    assert ["-gpu-" in pod for pod in llm.busy_workers()] == [True, True]
