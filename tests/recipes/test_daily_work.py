"""The recipes for before a merge, after it, and at 3 a.m."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.lab.inputs import pair
from tests.lab.namespace import spec_text
from tests.lab.process import wait_until


def rendered(size):
    return pair({"gpu": (size, 1, 32)}, spec_text(gpu=(size, 1, 32)))


@contextmanager
def workers_come(ns):
    """KubeRay's part and the kubelet's: each pod that the cluster asks for runs, and is idle."""
    done = threading.Event()

    def create():
        while not done.wait(0.2):
            workers = [p for p in ns.all("Pod") if "ray.io/group" in p["metadata"]["labels"]]
            for number in range(len(workers), ns.counts()[0]):
                ns.worker(f"worker-{number}", "idle")

    (thread := threading.Thread(target=create)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_pull_request_shows_its_cost_and_fails_above_the_limit(follow, ns):
    ns.managed(live={"gpu": (2, 1, 32)}, desired={"gpu": (2, 1, 32)})
    recipe = follow("Check a pull request")
    recipe.shell('helm install raydrift ./chart -n "$NS" --set maxWorkers=16')
    versions = ns.versions()
    recipe.write("rendered.yaml", rendered(8))
    assert "The next run adds 6 pods (6 GPUs)" in recipe.step().stdout
    recipe.write("rendered.yaml", rendered(20))
    assert "hold worker-limit" in recipe.again(status=1).stdout
    assert ns.versions() == versions


def test_a_deploy_ends_when_its_workers_run(follow, ns, raydrift):
    ns.managed(live={"gpu": (2, 1, 32)}, desired={"gpu": (2, 1, 32)})
    recipe = follow("Wait for a deploy")
    with workers_come(ns):
        recipe.write("rendered.yaml", rendered(3))
        with ThreadPoolExecutor() as pool:
            deploy = pool.submit(recipe.step)
            wait_until(
                lambda: "replicas: 3" in str(ns.get("ConfigMap", "llm-workers")), "the apply"
            )
            assert not deploy.done()
            raydrift("run", status=0)  # the CronJob's part
            deploy.result()
        assert len(ns.all("Pod")) == 3
        recipe.write("rendered.yaml", rendered(4))
        recipe.step()
        assert len(ns.all("Pod")) == 4


def test_an_incident_leaves_nothing_behind(follow, ns):
    ns.managed()
    # There is no Ray to ask which workers are idle.
    recipe = follow("Scale, pause and resume", RAYDRIFT_SCALE_DOWN="idle-first")
    with workers_come(ns):
        recipe.step()
        assert len(ns.all("Pod")) == 6
    shown = " ".join(recipe.step().stdout.split())
    assert shown.count('("INC-1")') == 2
    assert shown.count("Then 4 pods will go.") == 1
    recipe.step()
    assert ns.counts() == (2, 2, 2)
    assert len(ns.named_for_deletion()) == 4
    assert "annotations" not in ns.get("RayService", "llm")["metadata"]
