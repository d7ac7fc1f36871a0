"""Each finding shows in the log, the metrics and `diff`, and is never acted on."""

import pytest

from tests.lab.command import Command
from tests.lab.control_plane import control_plane
from tests.lab.crds import small_crds
from tests.lab.namespace import Namespace, cluster_spec, worker_group
from tests.lab.process import wait_until

ONE, TWO = (1, 1, 1), (2, 2, 2)


@pytest.fixture
def finding(raydrift, metrics):
    def message_of(kind, cluster, status=0):
        table = raydrift("diff").stdout
        message = raydrift("run", status=status).message("finding", kind=kind, cluster=cluster)
        assert f"finding {kind}" in table
        assert message in " ".join(table.split())
        assert metrics().value("finding", kind=kind, raycluster=cluster or "") == 1
        return message

    return message_of


def test_an_unknown_group_is_exit_status_3_and_the_other_groups_go_on(ns, finding):
    ns.managed(desired={"gpu": TWO, "gpus": TWO})
    assert 'line 6: group "gpus"' in finding("unknown-group", None, status=3)
    assert ns.counts() == TWO


def test_two_findings_of_one_kind_are_one_series(ns, raydrift, metrics):
    ns.managed(desired={"x": TWO, "y": TWO})
    assert len(raydrift("run", status=3).lines("finding", kind="unknown-group")) == 2
    assert metrics().value("finding", kind="unknown-group") == 1


@pytest.mark.needs_field("RayService.spec.rayClusterDeletionDelaySeconds")
def test_a_cluster_left_behind_by_an_operator_upgrade_is_reported_with_its_gpus(
    ns, raydrift, finding
):
    """KubeRay 1.0 made it. Its successor looks for other labels, so it never deletes it."""
    service = ns.managed(live={"gpu": TWO})
    ns.cluster(
        "llm-old", service, cluster_spec({"gpu": (8, 8, 8)}), labels={"ray.io/service": "llm"}
    )
    assert not raydrift("run").lines("finding", kind="dangling-cluster")  # KubeRay still has time

    ns.patch("RayService", "llm", {"spec": {"rayClusterDeletionDelaySeconds": 0}})
    message = finding("dangling-cluster", "llm-old")
    assert "8 worker pods (GPUs: 8)" in message
    assert f"kubectl delete raycluster llm-old -n {ns.name}" in message
    assert ns.counts("llm-old") == (8, 8, 8)


@pytest.mark.parametrize("labels", [{}, {"ray.io/originated-from-crd": "RayJob"}])
def test_a_cluster_that_the_service_does_not_own_is_foreign(ns, finding, labels):
    service = ns.managed(roles=[])
    ns.cluster("other", service, cluster_spec({"gpu": ONE}), ownerReferences=[], labels=labels)
    ns.name_clusters("llm", active="other")
    assert "ownerReferences" in finding("foreign-cluster", "other")
    assert ns.counts("other") == ONE


def test_crds_left_at_1_0_are_reported_until_newer_ones_are_applied(tmp_path, gateway):
    """Helm does not upgrade CRDs. They drop numOfHosts, and the operator reads 0 workers."""
    with control_plane(tmp_path, small_crds(num_of_hosts=False)) as plane:
        ns = Namespace(plane, "outdated")
        spec = cluster_spec([worker_group("gpu", ONE, numOfHosts=1)])
        ns.cluster("llm-active", ns.managed(roles=[]), spec)
        ns.name_clusters("llm", active="llm-active")
        variables = {"KUBECONFIG": plane.kubeconfig, "RAYDRIFT_NAMESPACE": ns.name}
        raydrift = Command(tmp_path, variables)

        result = raydrift("run", "--pushgateway", gateway.url, "--installation", ns.name, status=0)
        assert "kubectl apply --server-side" in result.message("finding", kind="crd-outdated")
        assert gateway.metrics(ns.name).by("kind", "finding") == {"crd-outdated": 1}
        assert "finding crd-outdated" in raydrift("diff", status=0).stdout
        assert ns.counts() == TWO

        plane.install_crds(small_crds())
        wait_until(lambda: "crd-outdated" not in raydrift("diff").stdout, "the finding to end")


@pytest.mark.needs_field("RayCluster.spec.workerGroupSpecs.numOfHosts")
def test_num_of_hosts_is_compared_and_never_written(ns, finding):
    ns.managed()
    ns.configmap("llm-workers", "workerGroupSpecs: [{groupName: gpu, numOfHosts: 4}]")
    assert "numOfHosts 1, not 4" in finding("hosts-mismatch", "llm-active")
    assert ns.get("RayCluster", "llm-active")["spec"]["workerGroupSpecs"][0]["numOfHosts"] == 1


def test_an_operator_upgrade_undoes_the_patch_as_was_warned_and_the_next_run_restores_it(
    ns, raydrift, finding
):
    ns.managed(desired={"gpu": ONE})
    ns.desire(gpu=TWO)
    assert "operator upgrade reverts" in finding("service-disagrees", None)
    assert ns.counts() == TWO

    rewritten = {
        "metadata": {"annotations": {"ray.io/kuberay-version": "v1.8.0"}},
        "spec": ns.get("RayService", "llm")["spec"]["rayClusterConfig"],
    }
    ns.patch("RayCluster", "llm-active", rewritten)
    assert ns.counts() == ONE
    raydrift("run", status=0)
    assert ns.counts() == TWO


@pytest.mark.crd_dependent
def test_tolerations_that_never_reached_the_cluster_are_reported(ns, raydrift, finding):
    ns.managed()
    path = "/workerGroupSpecs/0/template/spec/tolerations"
    spot = {"key": "spot", "value": "yes"}
    written = [spot | {"operator": "Equal", "effect": ""}]
    ns.patch(
        "RayService",
        "llm",
        [{"op": "add", "path": f"/spec/rayClusterConfig{path}", "value": written}],
    )
    assert 'group "gpu"' in finding("unapplied-tolerations", "llm-active")
    ns.patch("RayCluster", "llm-active", [{"op": "add", "path": f"/spec{path}", "value": [spot]}])
    assert not raydrift("run").lines("finding", kind="unapplied-tolerations")


@pytest.mark.crd_dependent
def test_a_status_that_omits_available_workers_means_none(ns, raydrift, finding):
    ns.managed(live={"gpu": TWO})
    ns.patch("RayCluster", "llm-active/status", {"status": {"desiredWorkerReplicas": 2}})
    assert "0 of 2 worker pods available" in finding("workers-missing", "llm-active")
    ns.patch("RayCluster", "llm-active/status", {"status": {"availableWorkerReplicas": 2}})
    assert not raydrift("run").lines("finding", kind="workers-missing")
