"""Real faults, from the CronJob's run to a real Prometheus, and each one's runbook to the letter.

The rules are the plain ones, with minutes cut to seconds. test_alert_rules.py has their timing.
"""

import json
import re
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest
import yaml

from tests.lab import promtool, runbooks
from tests.lab.command import Command, Result
from tests.lab.conditions import report_ready, workers_in_sync
from tests.lab.control_plane import JSON_PATCH
from tests.lab.helm import CHART, Helm
from tests.lab.monitoring import prometheus, pushgateway
from tests.lab.namespace import OPERATOR_ANNOTATIONS, spec_text
from tests.lab.process import free_port, wait_until

ONE, TWO = (1, 0, 8), (2, 0, 8)
WHEN_STOPPED = "stopped.raydrift"  # the installation for which RayDriftNotRunning is quick too


class Monitoring:
    """One Prometheus for two Kubernetes clusters, each with its own Pushgateway."""

    def __init__(self, servers, folder):
        self._folder, self._ports = folder, {"east": free_port(), "west": free_port()}
        self._east = servers.enter_context(ExitStack())
        self.east = self._east.enter_context(pushgateway(folder, port=self._ports["east"]))
        self.west = servers.enter_context(pushgateway(folder, port=self._ports["west"]))
        (folder / "rules.yaml").write_text(json.dumps(_in_seconds()))
        targets = [
            {"targets": [f"127.0.0.1:{port}"], "labels": {"cluster": name}}
            for name, port in self._ports.items()
        ]
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "gw", "honor_labels": True, "static_configs": targets}],
        }
        self.prometheus = servers.enter_context(prometheus(folder, config))

    @contextmanager
    def east_gateway_down(self):
        self._east.close()
        yield
        self._east.enter_context(pushgateway(self._folder, port=self._ports["east"]))

    def firing(self, installation):
        """By name, without RayDrift."""
        return {
            alert["labels"]["alertname"].removeprefix("RayDrift"): alert
            for alert in self.prometheus.api("alerts")["alerts"]
            if alert["state"] == "firing" and alert["labels"].get("installation") == installation
        }

    def wait_for_evaluations(self, condition):
        """Until the rules have seen this PromQL condition for longer than their delay."""
        lasting = f"count_over_time(({condition})[1m:500ms]) >= 5"
        wait_until(lambda: self.prometheus.query(lasting), condition)


def _in_seconds():
    rules = yaml.safe_load(promtool.RULES.read_text())
    for rule in rules["groups"][0]["rules"]:
        rule["for"], rule["expr"] = "1s", rule["expr"].replace("[2m]", "[3s]")
        if rule["alert"] == "RayDriftNotRunning":  # the other stories pause between their runs
            rule["expr"] = (
                rule["expr"].replace("[3m]", "[15s]").replace('=~".+"', f'="{WHEN_STOPPED}"')
            )
            rule["expr"] = re.sub("or absent.*", "", rule["expr"])
    return rules


@pytest.fixture(scope="module")
def monitoring(tmp_path_factory):
    with ExitStack() as servers:
        yield Monitoring(servers, tmp_path_factory.mktemp("monitoring"))


@dataclass
class OnCall:
    ns: object
    monitoring: Monitoring
    command: Command
    arguments: list
    installation: str

    def run(self, *more) -> Result:
        """One run of the CronJob, with its arguments and its account."""
        return self.command(*self.arguments, *more)

    def sees(self, *alerts):
        """Waits until the last push raises just these, and gives their descriptions."""
        last = self.monitoring.east.metrics(self.installation).value("last_run_timestamp_seconds")
        self.monitoring.wait_for_evaluations(f"raydrift_last_run_timestamp_seconds == {last!r}")
        wait_until(lambda: self.firing().keys() == set(alerts), f"only {alerts} to fire", 30)
        return {name: each["annotations"]["description"] for name, each in self.firing().items()}

    def firing(self):
        return self.monitoring.firing(self.installation)

    def follows(self, script, **variables):
        return runbooks.follow(script, self.ns, self.command.home, **variables).stdout

    def mitigates(self, alert, **variables):
        steps = runbooks.section(f"RayDrift{alert}").partition("**Mitigation.**")[2]
        self.follows(runbooks.blocks(steps)[0], **variables)

    def reads_what_the_cronjob_saw(self):
        return self.follows(runbooks.blocks(runbooks.section("What the CronJob saw"))[0])

    def restores_the_permissions(self):
        self.follows(runbooks.blocks(runbooks.section("What the CronJob saw"))[1])

    def takes_away(self, verb, resource):
        name = f"raydrift:{self.ns.name}:raydrift"
        path = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.ns.name}/roles/{name}"
        rules = self.ns.plane.get(path)["rules"]
        for rule in (each for each in rules if resource in each["resources"]):
            rule["verbs"] = [each for each in rule["verbs"] if each not in verb.split(",")]
        self.ns.plane.patch(path, {"rules": [rule for rule in rules if rule["verbs"]]})


@pytest.fixture
def on_call(request, plane, ns, monitoring, tmp_path):
    """The README's example, installed: the ConfigMap says 2, and the RayService 1."""
    installation = getattr(request, "param", f"{ns.name}.raydrift")
    ns.managed(live={"gpu": ONE}, desired={"gpu": ONE})
    ns.desire(gpu=TWO)
    report_ready(ns)
    values = {"installation": installation, "pushgateway": {"url": monitoring.east.url}}
    helm = Helm("helm4", tmp_path, plane.kubeconfig)
    helm("install", "raydrift", CHART, "-n", ns.name, values=values)
    pod = ns.get("CronJob", "raydrift")["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    token = plane.token_of(ns.name, pod["serviceAccountName"])
    wait_until(lambda: plane.allows(token, "patch", "rayclusters.ray.io", ns.name), "the Role")
    kubeconfig = plane.write_kubeconfig(tmp_path / "pod", user={"token": token}, namespace=ns.name)
    command = Command(tmp_path, {"KUBECONFIG": kubeconfig})
    person = OnCall(ns, monitoring, command, pod["containers"][0]["args"], installation)
    assert person.run().status == 0
    yield person
    helm("uninstall", "raydrift", "-n", ns.name)


def age_the_record(ns, minutes):
    """Stands in for the time that a writer takes to miss its turn."""
    key = "raydrift.io/patched"
    record = json.loads(ns.get("RayCluster", "llm-active")["metadata"]["annotations"][key])
    record["undone"] = [time.strftime("%FT%TZ", time.gmtime(time.time() - minutes * 60))] * 2
    ns.patch("RayCluster", "llm-active", {"metadata": {"annotations": {key: json.dumps(record)}}})


def test_a_reverting_writer(plane, ns, on_call):
    def the_scalers_turn():
        deployment = plane.get(f"/apis/apps/v1/namespaces/{ns.name}/deployments/night-scaler")
        to_zero = [{"op": "add", "path": "/spec/workerGroupSpecs/0/replicas", "value": 0}]
        if deployment["spec"]["replicas"]:
            path = ns.path("RayCluster", "llm-active?fieldManager=night-scaler")
            plane.request("PATCH", path, to_zero, JSON_PATCH)

    plane.kubectl("create", "deployment", "night-scaler", "--image=scaler", "-n", ns.name)
    on_call.sees()
    for desired in (TWO, TWO, (3, 0, 8)):  # an edit of the spec silences nothing
        the_scalers_turn()
        ns.desire(gpu=desired)
        on_call.run()
    for description in on_call.sees("Persistent", "Flapping").values():
        assert '"night-scaler"' in description
    assert workers_in_sync(ns)["status"] == "False"
    assert '"night-scaler" keeps undoing' in on_call.reads_what_the_cronjob_saw()

    the_scalers_turn()
    on_call.mitigates("Flapping", WRITER="night-scaler", WRITER_NS=ns.name)
    the_scalers_turn()
    assert ns.counts() == (3, 0, 8)
    age_the_record(ns, minutes=2)
    on_call.run()
    on_call.sees()
    assert workers_in_sync(ns)["status"] == "True"


def test_a_writer_that_replaces_the_whole_cluster_and_so_its_record(plane, ns, on_call):
    for _ in range(2):
        cluster = ns.get("RayCluster", "llm-active")
        cluster["metadata"]["annotations"] = OPERATOR_ANNOTATIONS
        cluster["spec"]["workerGroupSpecs"][0]["replicas"] = 0
        plane.request("PUT", ns.path("RayCluster", "llm-active?fieldManager=restorer"), cluster)
        on_call.run()
    assert '"restorer"' in on_call.sees("Persistent")["Persistent"]
    on_call.run()
    on_call.sees()


def test_a_lost_permission_to_patch(ns, on_call):
    on_call.takes_away("patch", "rayclusters")
    ns.desire(gpu=(3, 0, 8))
    wait_until(lambda: on_call.run("--dry-run").status, "the Role to change")
    on_call.run()
    assert "Not allowed to patch rayclusters" in on_call.sees("Persistent")["Persistent"]
    assert "Not allowed to patch rayclusters" in on_call.reads_what_the_cronjob_saw()

    on_call.restores_the_permissions()
    wait_until(lambda: on_call.run().status == 0, "a run that works")
    on_call.sees()
    assert ns.counts() == (3, 0, 8)


def test_a_lost_permission_to_ask_ray(ns, on_call):
    def cause():
        return on_call.run().message("held", reason="ray-unreachable")

    for pod in "ab":
        ns.worker(pod)
    ns.head("llm-active-head")
    on_call.takes_away("get,create", "pods/exec")
    ns.desire(gpu=ONE)
    wait_until(lambda: "pods/exec" in cause(), "the Role to change")
    assert "`get` and `create` on pods/exec" in on_call.sees("ServiceFailing")["ServiceFailing"]
    assert "`get` and `create` on pods/exec" in on_call.reads_what_the_cronjob_saw()

    on_call.restores_the_permissions()
    wait_until(lambda: "does not have a host assigned" in cause(), "the exec to be allowed")
    ns.set_state("b", "crashing")  # so that it can go, although there is no Ray here
    on_call.run()
    on_call.sees()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("workerGroupSpecs: [", "line 1: broken YAML"),
        (spec_text(gpu=("<no value>", None, None)), "gives no count that applies"),
    ],
    ids=["broken", "empty"],
)
def test_a_spec_that_cannot_be_used(ns, on_call, spec, cause):
    ns.configmap("llm-workers", spec)
    on_call.run()
    assert cause in on_call.sees("InvalidSpec")["InvalidSpec"]
    assert cause in on_call.reads_what_the_cronjob_saw()

    on_call.mitigates("InvalidSpec")
    on_call.run()
    on_call.sees()
    assert ns.counts() == TWO


def test_a_lost_owner(ns, on_call):
    ns.patch("RayCluster", "llm-active", {"metadata": {"ownerReferences": None}})
    ns.desire(gpu=(3, 0, 8))
    on_call.run()
    assert "names llm-active as active" in on_call.sees("ServiceFailing")["ServiceFailing"]

    on_call.mitigates("ServiceFailing")
    on_call.run()
    on_call.sees()
    assert ns.counts() == (3, 0, 8)


def test_pending_workers(ns, on_call):
    ns.worker("a")
    ns.worker("b", "unschedulable")
    ns.patch("RayCluster", "llm-active/status", {"status": {"availableWorkerReplicas": 1}})
    on_call.run()
    assert "1 of 2 worker pods" in on_call.sees("WorkersMissing")["WorkersMissing"]

    ns.desire(gpu=ONE)  # "or lower the desired counts: the pods that do not run go first"
    for _ in range(2):
        on_call.run()
    on_call.sees()
    assert ns.named_for_deletion() == ["b"]


@pytest.mark.parametrize("on_call", [WHEN_STOPPED], indirect=True)
def test_a_stopped_cronjob_beside_a_cluster_with_the_same_names(plane, ns, monitoring, on_call):
    def keep_time():
        for _ in range(200):
            on_call.run(f"--pushgateway={monitoring.west.url}")
            if not ns.get("CronJob", "raydrift")["spec"]["suspend"]:
                on_call.run()
            if done.wait(1):
                return

    def stopped():
        alerts = monitoring.prometheus.query('ALERTS{alertname="RayDriftNotRunning"}')
        return {(labels["cluster"], labels["alertstate"]) for labels, _ in alerts}

    plane.kubectl("patch", "cronjob", "raydrift", "-n", ns.name, "-p", '{"spec":{"suspend":true}}')
    done, schedule = threading.Event(), threading.Thread(target=keep_time)
    schedule.start()
    try:
        wait_until(lambda: stopped() == {("east", "firing")}, "only the east to alert", 120)
        (alert,) = on_call.firing().values()
        assert f"{WHEN_STOPPED} in cluster east has stopped" in alert["annotations"]["description"]
        on_call.mitigates("NotRunning")
        wait_until(lambda: not stopped(), "the alert to resolve", 120)
    finally:
        done.set()
        schedule.join()


def test_a_restart_of_the_pushgateway_during_another_alert(ns, monitoring, on_call):
    ns.configmap("llm-workers", "")
    on_call.run()
    on_call.sees("InvalidSpec")
    since = on_call.firing()["InvalidSpec"]["activeAt"]

    with monitoring.east_gateway_down():
        monitoring.wait_for_evaluations('up{cluster="east"} == 0')
    gone = f'absent_over_time(raydrift_problem{{installation="{on_call.installation}"}}[3s])'
    wait_until(lambda: monitoring.prometheus.query(gone), "the series to be gone")
    on_call.run()
    on_call.sees("InvalidSpec")
    assert on_call.firing()["InvalidSpec"]["activeAt"] == since

    on_call.mitigates("InvalidSpec")
    on_call.run()
    on_call.sees()
