"""Real helm and the real controller manager, in namespaces that enforce `restricted`."""

import re
import secrets

import pytest

from tests.lab.admission import refusing
from tests.lab.command import finish
from tests.lab.conditions import report_ready
from tests.lab.control_plane import controller_manager
from tests.lab.helm import CHART, Helm
from tests.lab.kubelet import run_pod, waiting_pod
from tests.lab.monitoring import PASSWORD, fetch, guarded_pushgateway
from tests.lab.namespace import counts_entry
from tests.lab.process import free_port, wait_until

ONE, TWO = (1, 1, 1), (2, 2, 2)
RBAC = "/apis/rbac.authorization.k8s.io/v1"
QUIET = {"suspend": True}


@pytest.fixture(scope="module", autouse=True)
def controllers(plane):
    with controller_manager(plane, "cronjob", "job", "garbagecollector"):
        yield


@pytest.fixture
def ns(new_namespace):
    return new_namespace({"pod-security.kubernetes.io/enforce": "restricted"})


@pytest.fixture
def helm(helm_version, plane, ns, tmp_path):
    kubeconfig = plane.write_kubeconfig(tmp_path / "helm.kubeconfig", namespace=ns.name)
    return Helm(helm_version, tmp_path, kubeconfig)


def run_now(ns, folder):
    (name,) = (each["metadata"]["name"] for each in ns.all("CronJob"))
    source = f"--from=cronjob/{name}"
    ns.plane.kubectl("create", "job", f"now-{secrets.token_hex(3)}", "-n", ns.name, source)
    (result,) = run_pod(ns, waiting_pod(ns), folder)
    return result


def through_the_hook(helm, ns, *arguments, values=None):
    """The results of the hook and of helm."""
    process = helm.start(*arguments, values=values)
    try:
        (hook,) = run_pod(ns, waiting_pod(ns), helm.home)
    finally:
        result = finish(process)
    return hook, result


def grants(ns):
    """The release's roles and bindings, in any namespace."""
    kinds = ("roles", "rolebindings", "clusterroles", "clusterrolebindings")
    everything = [item for kind in kinds for item in ns.plane.get(f"{RBAC}/{kind}")["items"]]
    return [item for item in everything if f":{ns.name}:" in item["metadata"]["name"]]


def permissions(role):
    return {
        (verb, ".".join(filter(None, [*rule["resources"], *rule["apiGroups"]])))
        for rule in role["rules"]
        for verb in rule["verbs"]
    }


@pytest.mark.parametrize("scope", ["own", "listed", "cluster"])
def test_install_upgrade_and_uninstall_in_each_scope(
    helm, ns, new_namespace, gateway, tmp_path, scope
):
    fleet = [ns, new_namespace(), new_namespace()]
    for each in fleet:
        each.managed()
    settings, reached = {
        "own": ({}, [True, False, False]),
        "listed": ({"namespaces": [fleet[1].name, fleet[2].name]}, [False, True, True]),
        "cluster": ({"clusterWide": True}, [True, True, True]),
    }[scope]
    release = "r" * 53
    values = QUIET | {"scope": settings, "pushgateway": {"url": gateway.url}}

    notes = helm("install", release, CHART, values=values | {"observe": True}).stdout
    assert f"--from=cronjob/{ns.all('CronJob')[0]['metadata']['name']}\n" in notes
    assert re.search(r"kubectl label rayservice NAME -n \S+ raydrift.io/enabled=true\n", notes)
    assert run_now(ns, tmp_path).summary["held"] == sum(reached)
    token = ns.plane.token_of(ns.name, ns.all("ServiceAccount")[0]["metadata"]["name"])
    assert not any(
        ns.plane.allows(token, "patch", "rayclusters.ray.io", each.name) for each in fleet
    )

    helm("upgrade", release, CHART, values=values)
    assert run_now(ns, tmp_path).status == 0
    assert [each.counts() == TWO for each in fleet] == reached
    assert [ns.plane.allows(token, "list", "configmaps", each.name) for each in fleet] == reached
    installation = re.search(r'installation="(.*)"', notes)[1]
    assert gateway.metrics(installation).value("patches", result="applied") == sum(reached)

    assert len(grants(ns)) == {"own": 2, "listed": 4, "cluster": 4}[scope]
    helm("uninstall", release)
    fetch(f"{gateway.url}/metrics/job/raydrift/installation/{ns.name}.{release}", "DELETE")
    wait_until(lambda: not gateway.metrics(installation).samples, "its series to go")
    assert grants(ns) == []
    assert ns.all("CronJob") == []
    assert ns.all("ServiceAccount") == []
    assert [each.counts() == TWO for each in fleet] == reached


@pytest.mark.parametrize("helm_version", ["helm4"])
def test_the_schedule_makes_a_pod_that_patches_and_pushes_with_its_secrets(helm, ns, tmp_path):
    ns.managed()
    ns.managed("broken", desired={"gpu": (1, 2, 1)})
    with guarded_pushgateway(tmp_path) as gateway:
        content = {"username": "ops", "password": PASSWORD}
        content["ca.crt"] = gateway.authority.certificate.read_text()
        secret = {"existingSecret": "push"}
        push = {"url": gateway.url, "basicAuth": secret, "ca": secret}
        helm("install", "drift", CHART, values={"pushgateway": push})
        pod = waiting_pod(ns)
        assert ns.all("Job")[0]["metadata"]["ownerReferences"][0]["kind"] == "CronJob"
        helm("upgrade", "drift", CHART, values=QUIET | {"pushgateway": push})

        (without_secret,) = run_pod(ns, pod, tmp_path)
        assert without_secret.status == 4
        assert ns.counts() == TWO

        ns.set_counts("llm-active", ONE)
        ns.plane.create(ns.manifest("v1", "Secret", "push", stringData=content))
        assert run_now(ns, tmp_path).status == 0
        assert ns.counts() == TWO
        states = gateway.metrics(f"{ns.name}.drift").states()
        assert states == {"llm": "patched", "broken": "invalid"}


@pytest.mark.parametrize("helm_version", ["helm4"])
def test_each_permission_granted_is_needed(helm, ns, raydrift, as_account, idle_first):
    granted = permissions(helm.render({"scaleDown": "idle-first"})["Role"][0])
    execs = {("get", "pods/exec"), ("create", "pods/exec")}
    assert permissions(helm.render()["Role"][0]) == granted | execs
    assert {verb for verb, _ in granted} == {"list", "get", "patch", "create"}
    assert {resource for verb, resource in granted if verb not in {"list", "get"}} == {
        "rayclusters.ray.io",
        "rayservices/status.ray.io",
        "events",
    }
    ns.managed(labelled_configmap=False)
    ns.name_clusters("llm", active="llm-active", pending="not-yet")

    def run_with(allowed):
        ns.set_counts("llm-active", ONE)
        report_ready(ns)  # which drops the condition of the last run
        verbs = {resource: [v for v, r in allowed if r == resource] for _, resource in allowed}
        return raydrift("run", KUBECONFIG=as_account(verbs)).stderr

    assert "Not allowed" not in run_with(granted) + run_with(granted)
    ns.desire(gpu=(0, 0, 0))
    assert "grant `list` on pods" in run_with(granted - {("list", "pods")})
    ns.desire(gpu=TWO)
    assert permissions(helm.render({"scaleDown": "any"})["Role"][0]) == granted - {("list", "pods")}
    for verb, resource in granted - {("list", "pods")}:
        assert f"Not allowed to {verb} {resource} " in run_with(granted - {(verb, resource)})


@pytest.fixture
def with_hook(helm, ns):
    """Runs helm, which waits for its hook while we run the hook's Pod."""

    def run(*arguments, counts=None):
        services = {"llm": {"workerGroupSpecs": [counts_entry("gpu", counts or ONE)]}}
        values = QUIET | {"hook": {"enabled": True}, "services": services}
        hook, result = through_the_hook(helm, ns, *arguments, values=values if counts else None)
        return hook.status, result.status

    return run


def test_the_hook_lands_an_upgrade_and_its_rollback(ns, with_hook):
    service = ns.managed(roles=[], desired={"gpu": ONE})
    ns.delete("ConfigMap", "llm-workers")
    ns.managed("someone-elses", desired={"gpu": (1, 2, 1)})
    assert with_hook("install", "app", CHART, counts=ONE) == (0, 0)  # no cluster yet

    ns.cluster("llm-active", service, service["spec"]["rayClusterConfig"])
    ns.name_clusters("llm", active="llm-active")
    assert with_hook("upgrade", "app", CHART, counts=TWO) == (0, 0)
    assert ns.counts() == TWO
    assert with_hook("rollback", "app") == (0, 0)
    assert ns.counts() == ONE
    assert with_hook("upgrade", "app", CHART, counts=(2, 3, 2)) == (3, 1)
    assert ns.counts() == ONE
    with refusing(ns, "llm-active"):
        assert with_hook("upgrade", "app", CHART, counts=TWO) == (4, 1)
        assert ns.counts() == ONE


@pytest.mark.parametrize("helm_version", ["helm4"])
def test_a_hook_that_waits_answers_only_for_its_release(helm, ns):
    ns.plane.kubectl("label", "namespace", ns.name, "pod-security.kubernetes.io/enforce-")
    ns.managed()
    values = QUIET | {"hook": {"enabled": True, "wait": 1, "services": [{"name": "llm"}]}}

    def upgrade():
        hook, result = through_the_hook(helm, ns, "upgrade", "-i", "app", CHART, values=values)
        assert hook.lines("not recorded") == []
        return hook.status, result.status, ns.counts()

    ns.worker("first")
    ns.worker("second", "unschedulable")
    assert upgrade() == (5, 1, TWO)
    ns.set_state("second", "ready")
    assert upgrade() == (0, 0, TWO)
    ns.set_state("second", "crashing")
    ns.patch("RayService", "llm", {"spec": {"serveConfigV2": "applications: []"}})
    assert upgrade() == (0, 0, TWO)


@pytest.mark.parametrize("helm_version", ["helm4"])
def test_a_pushgateway_outage_need_not_fail_the_job(helm, ns, tmp_path):
    ns.managed()
    push = {"url": f"http://127.0.0.1:{free_port()}", "allowFailure": True}
    helm("install", "app", CHART, values=QUIET | {"pushgateway": push, "timeout": 10})
    result = run_now(ns, tmp_path)
    assert result.status == 0
    assert result.summary["pushed"] is False
    assert ns.counts() == TWO


def test_null_removes_a_group_of_an_installed_release(helm, ns):
    groups = {name: {"replicas": 1} for name in ("gpu", "cpu")}
    helm("install", "app", CHART, values=QUIET | {"services": {"llm": {"groups": groups}}})
    helm("upgrade", "app", CHART, "--reset-then-reuse-values", "--set=services.llm.groups.cpu=null")
    assert "cpu" not in ns.get("ConfigMap", "llm-workers")["data"]["workers.yaml"]
