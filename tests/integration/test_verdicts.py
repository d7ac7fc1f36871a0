"""`diff`, `scale` and `adopt` promise nothing that will not happen."""

import pytest
import yaml

from tests.lab.admission import refusing
from tests.lab.command import WHOLE_POLICY
from tests.lab.conditions import report_ready
from tests.lab.helm import Helm
from tests.lab.namespace import cluster_spec
from tests.lab.preview import ONE, READ_ONLY, plan, service, words

SCALE = ("scale", "llm", "gpu=3", "--for=1h")


@pytest.fixture
def install(plane, ns, publish, tmp_path):
    """Applies a release's policy and its CronJob, and returns the CronJob's arguments."""

    def apply(values, release="raydrift"):
        (cronjob,) = Helm("helm4", tmp_path).render(values, release, ns.name)["CronJob"]
        plane.apply(cronjob)
        return publish(values, release)

    return apply


def rolling():
    manifest = service()
    manifest["spec"]["rayClusterConfig"]["rayVersion"] = "2.50.0"
    return manifest


def test_fail_on_roll_stops_only_a_change_that_rolls(ns, raydrift):
    ns.managed(**ONE)
    plan(raydrift, service(), options=["--fail-on=roll"], status=0)
    plan(raydrift, rolling(), options=["--fail-on=roll"], status=5)
    assert "needs that" in raydrift("run", "--fail-on=roll", status=2).stderr


def test_a_roll_with_no_room_fails_on_the_quota_and_is_no_finding(ns, raydrift):
    ns.managed(**ONE)
    hard = {"requests.nvidia.com/gpu": "1"}
    ns.plane.create(ns.manifest("v1", "ResourceQuota", "gpus", spec={"hard": hard}))
    both = ["--fail-on=quota-exceeded", "--fail-on=warning"]
    plan(raydrift, rolling(), options=both, status=0)
    ns.patch("ResourceQuota", "gpus/status", {"status": {"used": hard}})
    for option in both:
        assert plan(raydrift, rolling(), options=[option], status=5)["llm"]["findings"] == []


def test_adopt_takes_a_drifted_service_only_if_told_to(ns, raydrift):
    ns.service("llm", cluster_spec({"gpu": (1, 1, 4)}), labels={})
    ns.start_cluster("llm")
    ns.set_counts("llm-active", (3, 1, 4))
    adopt = ("adopt", "llm", "--source=rayservice")
    assert "--allow-drift" in raydrift(*adopt, status=3).stderr
    adopted = raydrift(*adopt, "--allow-drift", status=0)
    assert "kubectl label rayservice llm" in adopted.stdout
    assert 'will change RayCluster llm-active, which has "gpu" replicas 3, not 1' in adopted.stderr
    raydrift("adopt", "llm", "--allow-drift", status=2)

    ns.patch("RayCluster", "llm-active", {"metadata": {"ownerReferences": None}})
    assert "does not own RayCluster llm-active" in raydrift("adopt", "llm", status=3).stderr


def test_scale_says_what_the_autoscaler_and_serve_will_make_of_it(ns, raydrift):
    ns.managed("auto", live={"gpu": (2, 2, 4)}, desired={"gpu": (2, 2, 4)}, autoscaling=True)
    assert "0 is only its minimum" in raydrift("scale", "auto", "gpu=0", "--for=1h").stdout
    application = {"import_path": "a:b", "deployments": [{"name": "m", "num_replicas": 2}]}
    ns.managed(spec={"serveConfigV2": yaml.safe_dump({"applications": [application]})})
    for options in (["--dry-run"], []):
        assert "Serve will not use" in raydrift(*SCALE, *options, status=0).stdout


@pytest.mark.parametrize("command", [SCALE, ("replace", "llm", "--group=gpu")])
def test_a_cluster_that_lost_its_owner_is_named_as_the_cause(ns, raydrift, command):
    ns.managed()
    ns.patch("RayCluster", "llm-active", {"metadata": {"ownerReferences": None}})
    said = raydrift(*command, status=5).stdout
    assert "the service does not own it" in said
    assert "no cluster yet" not in said


def test_with_no_installation_only_a_run_ends_what_a_command_began(ns, raydrift):
    ns.managed()
    for command in (SCALE, ("pause", "llm", "--for=1h"), ("resume", "llm")):
        said = raydrift(*command, status=0).stdout
        assert "Only a run" in said
        assert "No installation covers" in said
        assert "The override ends at" not in said


def test_a_suspended_cronjob_is_seen_by_whoever_may_read_it(ns, raydrift, install, as_account):
    install({"suspend": True})
    ns.managed()
    suspended = f"CronJob {ns.name}/raydrift of installation {ns.name}.raydrift is suspended"
    for options in ([], ["-o", "markdown"]):
        shown = words(raydrift("diff", *options, status=1).stdout)
        assert suspended in shown
        assert f"No run will mend {ns.name}/llm. A run would add 1 pod" in shown
        assert "The next run" not in shown
    assert suspended in raydrift("status", status=0).stderr
    quiet = raydrift("diff", status=1, KUBECONFIG=as_account(READ_ONLY))
    assert "The next run adds 1 pod" in quiet.stdout
    assert quiet.stderr == ""

    ns.patch("CronJob", "raydrift", {"spec": {"suspend": False}})
    assert "The override ends at" in raydrift(*SCALE, status=0).stdout
    ns.patch("CronJob", "raydrift", {"spec": {"suspend": True}})
    assert suspended in raydrift(*SCALE, status=0).stdout


def test_many_releases_cost_one_read_of_cronjobs_and_a_run_none(plane, ns, api, raydrift, install):
    install({"suspend": True})
    (policy,), (cronjob,) = ns.all("ConfigMap"), ns.all("CronJob")
    for name in "abcdef":
        named = f"raydrift-policy.{ns.name}.{name}"
        meta = {"labels": policy["metadata"]["labels"]}
        plane.create(ns.manifest("v1", "ConfigMap", named, meta, data=policy["data"]))
        plane.create(ns.manifest("batch/v1", "CronJob", name, spec=cronjob["spec"]))
    ns.managed()
    assert "No run will mend" in raydrift("diff", status=1).stdout
    raydrift("run", status=0)
    assert len(api.seen("cronjobs")) == 1


def test_a_patch_that_runs_cannot_land_is_not_promised(ns, raydrift, install):
    arguments = install({})
    ns.managed()
    report_ready(ns)
    with refusing(ns, "llm-active"):
        raydrift(*arguments, status=4)
    shown = words(raydrift("diff", status=1).stdout)
    assert "GPU counts are frozen" in shown
    assert "The next run" not in shown
    assert "The override ends at" not in raydrift(*SCALE, status=0).stdout


def test_of_two_cronjobs_the_looser_is_foretold(ns, raydrift, install):
    install({"maxWorkers": 4}, "strict")
    loose = install({}, "loose")
    ns.managed(desired={"gpu": (20, 0, 20)})
    shown = words(raydrift("diff", status=1).stdout)
    assert "The next run adds 19 pods" in shown
    assert f"{ns.name}.loose and {ns.name}.strict each patch this service" in shown
    assert raydrift("status", "-o", "json").json["services"][0]["holds"] == []
    assert raydrift("run", status=0).summary["held"] == 1

    ns.patch("CronJob", "loose-raydrift", {"spec": {"suspend": True}})
    assert "hold worker-limit" in raydrift("diff", status=1).stdout
    raydrift(*loose, status=0)
    assert ns.counts()[0] == 20


def test_a_label_on_the_configmap_alone_is_pointed_out(ns, api, raydrift):
    ns.managed(labels={})
    ns.managed("off", labels={"raydrift.io/enabled": "false"})
    raydrift("run", *WHOLE_POLICY, status=0)
    assert len(api.requests) == 4
    advice = (
        f"ConfigMap {ns.name}/llm-workers has the label `raydrift.io/enabled=true`, "
        f"but RayService {ns.name}/llm lacks it"
    )
    shown = words(raydrift("diff", status=0).stdout.replace("/\n    ", "/"))  # however it wraps
    assert advice in shown
    assert "off-workers" not in shown
    assert advice in raydrift("status", status=0).stderr
    for command in (("diff", "llm"), SCALE, ("pause", "llm", "--for=1h")):
        assert advice in raydrift(*command, status=3).stderr
