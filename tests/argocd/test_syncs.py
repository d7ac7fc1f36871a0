"""The Applications of docs/guides/gitops.md, under label tracking. No name is its release's."""

import secrets

import pytest
import yaml

from tests.lab.argocd.application import Application, run_from_the_manual
from tests.lab.command import Command
from tests.lab.health import DEGRADED, HEALTHY, PROGRESSING
from tests.lab.helm import CHART, Helm
from tests.lab.inputs import pair
from tests.lab.kubelet import run_pod, waiting_pod
from tests.lab.kuberay import promote, start_workers, wait_for_workers
from tests.lab.namespace import spec_text
from tests.lab.recipes import DOCS, yaml_in

pytestmark = pytest.mark.argocd

EXAMPLE = DOCS / "example-chart"


def subchart_values(page):
    (values,) = (each["raydrift"] for each in yaml_in(page) if "raydrift" in each)
    return values


class Model(Application):
    """The example chart, with these values in place of its own for the subchart."""

    def __init__(self, ns, repository, subchart=None):
        super().__init__("models-llm", ns, repository)
        self.values = yaml.safe_load((EXAMPLE / "values.yaml").read_text())
        self.values["raydrift"] = subchart or self.values["raydrift"]
        self.folder = self.manifest["spec"]["source"]["path"]
        repository.copy(EXAMPLE, self.folder)
        repository.copy(CHART, f"{self.folder}/charts/raydrift")
        repository.commit(self.with_replicas(1))
        self.create()
        self.becomes(HEALTHY)
        self.cluster = promote(ns, "llm")

    def with_replicas(self, replicas):
        counts = {"replicas": replicas, "minReplicas": 1, "maxReplicas": 32}
        self.values["raydrift"]["services"]["model"]["groups"]["gpu"] = counts
        return {f"{self.folder}/values.yaml": yaml.safe_dump(self.values)}

    @property
    def replicas(self):
        return self.ns.counts(self.cluster)[0]


def a_minute_passes(ns, folder):
    """The CronJob makes its next run."""
    (cron,) = ns.all("CronJob")
    source = f"--from=cronjob/{cron['metadata']['name']}"
    ns.plane.kubectl("create", "job", f"now-{secrets.token_hex(3)}", "-n", ns.name, source)
    (result,) = run_pod(ns, waiting_pod(ns), folder)
    assert result.status == 0, result.stderr


def test_with_no_hook_each_sync_ends_at_once_and_health_follows_the_runs(ns, repository, tmp_path):
    subchart = subchart_values("guides/install.md") | {"hook": {"enabled": False}, "maxWorkers": 8}
    app = Model(ns, repository, subchart)
    labels = ns.get("RayService", "llm")["metadata"]["labels"]
    assert labels["app.kubernetes.io/instance"] == app.manifest["metadata"]["name"]
    a_minute_passes(ns, tmp_path)

    repository.commit(app.with_replicas(3))
    app.becomes(PROGRESSING)
    assert app.replicas == 1
    a_minute_passes(ns, tmp_path)
    app.becomes(HEALTHY)
    wait_for_workers(ns, app.cluster, 3)
    start_workers(ns)
    chart = repository.folder / app.folder
    rendered = Helm("helm4", tmp_path)("template", "llm", chart, "-n", ns.name).stdout
    pipeline = Command(tmp_path, {"KUBECONFIG": ns.plane.kubeconfig})
    pipeline("wait", "-f", "-", "-n", ns.name, stdin=rendered, status=0)

    repository.commit(app.with_replicas(20))
    app.becomes(PROGRESSING)
    a_minute_passes(ns, tmp_path)
    app.becomes(DEGRADED)
    assert app.replicas == 3
    assert "worker-limit" in app.service_message()

    repository.revert()
    app.becomes(PROGRESSING)
    a_minute_passes(ns, tmp_path)
    app.becomes(HEALTHY)
    assert app.replicas == 3

    repository.commit(app.with_replicas(4))
    app.becomes(PROGRESSING)  # and no run comes, as after raydrift's removal
    run_from_the_manual(ns.plane, "--subresource=status", ns.name)
    app.becomes(HEALTHY)
    status = ns.get("RayService", "llm")["status"]
    assert {each["type"] for each in status["conditions"]} == {"Ready", "UpgradeInProgress"}


def test_a_revert_overtakes_a_sync_that_fails(ns, repository, tmp_path):
    app = Model(ns, repository, subchart_values("guides/install.md") | {"maxWorkers": 8})
    a_minute_passes(ns, tmp_path)

    repository.commit(app.with_replicas(20))
    app.becomes(PROGRESSING, phase="Running")
    a_minute_passes(ns, tmp_path)
    app.becomes(DEGRADED, phase="Running", retrying=True)
    began = app.status["operationState"]["startedAt"]

    repository.revert()
    app.becomes(PROGRESSING, phase="Running")
    a_minute_passes(ns, tmp_path)
    app.becomes(HEALTHY)
    assert app.status["operationState"]["startedAt"] == began
    assert app.replicas == 1


@pytest.mark.parametrize("hook", ["script", "image"])
def test_a_hook_with_no_cronjob_lands_each_count(ns, repository, hook):
    """Nothing could renew a condition before the hook, so there must be none to wait for."""
    app = Model(ns, repository, subchart_values("guides/gitops.md") if hook == "image" else None)
    for replicas in (2, 3):
        repository.commit(app.with_replicas(replicas))
        app.becomes(HEALTHY)
        assert app.replicas == replicas


def test_a_misspelt_spec_is_degraded_until_it_is_reverted(ns, repository, tmp_path):
    """raydrift is an Application of its own, and the service is plain manifests."""
    installation, app = (Application(each, ns, repository) for each in ("raydrift", "models-llm"))
    del app.manifest["spec"]["source"]["helm"]
    path, counts = f"{app.manifest['spec']['source']['path']}/llm.yaml", (1, 1, 4)
    good = pair({"gpu": counts}, spec_text(gpu=counts))
    repository.copy(CHART, "chart")
    repository.commit({path: good})
    for each in (installation, app):
        each.create()
    for each in (installation, app):
        each.becomes(HEALTHY)
    cluster = promote(ns, "llm")

    misspelt = spec_text(gpu=(3, 1, 4)).replace("replicas", "replcas")
    repository.commit({path: pair({"gpu": counts}, misspelt)})
    app.becomes(HEALTHY)  # the RayService has not changed, so only the next run can tell
    a_minute_passes(ns, tmp_path)
    app.becomes(DEGRADED)
    assert app.service_message().startswith("InvalidSpec: ")
    assert ns.counts(cluster) == counts

    repository.revert()
    app.becomes(DEGRADED)
    a_minute_passes(ns, tmp_path)
    app.becomes(HEALTHY)
