"""Commands and hooks obey the policy that a release of the chart publishes."""

import json

import pytest

from tests.lab.command import timeout
from tests.lab.helm import Helm
from tests.lab.hook_script import ALONE, Script
from tests.lab.namespace import ENABLED
from tests.lab.process import wait_until
from tests.lab.proxy import status

LIMITS = {"maxWorkers": 16, "maxScaleDown": 1}
EIGHT = {"live": {"gpu": (8, 0, 32)}, "desired": {"gpu": (8, 0, 32)}}
POLICIES = r"GET .*labelSelector=raydrift.io%2Fpolicy"
TENANT = {
    "rayservices.ray.io": ["list", "patch"],
    "rayclusters.ray.io": ["list", "get", "patch"],
    "configmaps": ["list", "get"],
    "pods": ["list"],
}


def test_run_and_diff_obey_the_limits_and_say_whose_they_are(ns, raydrift, publish):
    publish(LIMITS)
    ns.managed("grows", live={"gpu": (2, 0, 32)}, desired={"gpu": (20, 0, 32)})
    ns.managed("shrinks", live={"gpu": (8, 0, 32)}, desired={"gpu": (2, 0, 32)})
    whose = f"that of installation {ns.name}.fleet"
    for output in ([], ["-o", "markdown"]):
        shown = raydrift("diff", *output, status=1).stdout
        assert [words in shown for words in (whose, "hold worker-limit", "to 7")] == [True] * 3
    planned = raydrift("diff", "-o", "json", status=1).json
    assert planned["policy"] == whose
    assert planned["services"][0]["installations"] == [f"{ns.name}.fleet"]
    assert raydrift("run", status=0).summary["policy"] == whose
    assert ns.counts("grows-active")[0] == 2
    assert ns.counts("shrinks-active")[0] == 7

    raydrift("run", "--max-workers=none", RAYDRIFT_MAX_SCALE_DOWN=3, status=0)
    assert ns.counts("grows-active")[0] == 20
    assert ns.counts("shrinks-active")[0] == 4


def test_scale_refuses_a_size_above_the_limit_and_shrinks_in_steps(ns, raydrift, publish):
    publish(LIMITS)
    ns.managed(**EIGHT)
    ns.managed("paused", annotations={"raydrift.io/paused-until": "2999-01-01T00:00:00Z"})
    ns.managed("new", roles=[])
    versions = ns.versions()
    for name in ("llm", "paused", "new"):
        refusal = raydrift("scale", name, "gpu=20", "--for", "1h", status=3).message("failed")
        assert (
            f"20 worker pods, and the maxWorkers of installation {ns.name}.fleet is 16" in refusal
        )
    plan = raydrift("scale", "llm", "gpu=2", "--for", "1h", "--dry-run", status=0).stdout
    assert "to 7" in plan
    assert "Nothing was stored." in plan
    assert ns.versions() == versions

    said = raydrift("scale", "llm", "gpu=2", "--for", "1h", status=5).stdout
    assert f"installation {ns.name}.fleet" in said
    assert ns.counts()[0] == 7
    raydrift("scale", "llm", "gpu=20", "--for", "1h", "--max-workers=20", status=0)
    assert ns.counts()[0] == 20


@pytest.mark.parametrize(("values", "named"), [({}, []), ({"scaleDown": "idle-first"}, ["idle"])])
def test_the_mode_is_the_installations(ns, raydrift, publish, values, named):
    publish(values)
    ns.managed(live={"gpu": (2, 0, 2)}, desired={"gpu": (1, 0, 2)})
    ns.worker("busy")
    ns.worker("idle", "idle")
    raydrift("run", status=0)
    assert ns.named_for_deletion() == named


@pytest.mark.parametrize("value", ["observe", "dryRun"])
def test_an_installation_that_patches_nothing_is_obeyed(ns, raydrift, publish, value):
    publish({value: True})
    ns.managed()
    assert f"Installation {ns.name}.fleet only observes" in raydrift("run").message("held")
    assert raydrift("run", "--no-observe", status=0).summary["patched"] == 1


def test_each_service_has_the_installation_whose_selector_it_matches(ns, raydrift, publish):
    publish({"selector": "team in (red)", "maxWorkers": 1}, "red")
    publish({"selector": "raydrift.io/enabled=true,team=blue"}, "blue")
    teams = {"red": {"team": "red"}, "blue": ENABLED | {"team": "blue"}, "none": ENABLED, "out": {}}
    for name, labels in teams.items():
        ns.managed(name, labels=labels)
    planned = raydrift("diff", "-o", "json", status=1).json
    assert {s["name"]: (s["state"], *s["installations"]) for s in planned["services"]} == {
        "red": ("held", f"{ns.name}.red"),
        "blue": ("patched", f"{ns.name}.blue"),
        "none": ("patched",),
    }
    assert "none was found for 1 service" in planned["policy"]
    assert raydrift("diff", "--all", "-o", "json").json["services"][3]["managed"]
    raydrift("pause", "red", "--for", "1m", status=0)
    assert raydrift("run", "-l", "team=blue", status=0).summary["services"] == 1


def test_each_installation_has_its_own_shrinks(ns, raydrift, publish):
    for team, most in (("red", 1), ("blue", 2)):
        publish({"selector": f"team={team}", "maxShrinks": most}, team)
        for number in range(3):
            ns.managed(f"{team}{number}", labels={"team": team}, desired={"gpu": (0, 0, 0)})
    shrunk = {line["service"] for line in raydrift("run", status=0).lines("changed")}
    assert sorted(name[:-1] for name in shrunk) == ["blue", "blue", "red"]


def test_of_several_the_strictest_cronjob_that_patches_wins(ns, raydrift, publish):
    publish({"maxWorkers": 4}, "strict")
    publish({"maxWorkers": 99, "scaleDown": "any"}, "loose")
    publish({"observe": True, "maxWorkers": 0}, "watches")
    publish({"maxWorkers": 0, "cronJob": {"enabled": False}, "hook": {"enabled": True}}, "hook")
    ns.managed("fits", desired={"gpu": (4, 4, 4)})
    ns.managed("large", desired={"gpu": (5, 5, 5)})
    result = raydrift("run", status=0)
    assert [(e["service"], e["reason"]) for e in result.lines("held")] == [
        ("large", "worker-limit")
    ]


def test_a_hook_loosens_nothing_for_other_services_or_other_hooks(ns, raydrift, publish):
    def hook(**values):
        return values | {
            "cronJob": {"enabled": False},
            "hook": {"enabled": True, "services": [{"name": "own"}]},
        }

    for name in ("own", "other"):
        ns.managed(name, desired={"gpu": (0, 0, 0)})
        ns.worker(f"{name}-busy", cluster=f"{name}-active")
    publish(hook(scaleDown="any"), "loose")
    states = [each["state"] for each in raydrift("diff", "-o", "json").json["services"]]
    assert states == ["held", "patched"]
    assert raydrift(*publish(hook(), "unset"), status=0).summary["held"] == 1


def test_a_tenant_can_read_a_cluster_wide_policy(plane, ns, raydrift, publish, as_account):
    selector = f"raydrift.io/enabled=true,owner={ns.name}"
    publish(LIMITS | {"scope": {"clusterWide": True}, "selector": selector}, namespace="ops")
    ns.managed(labels=ENABLED | {"owner": ns.name}, **EIGHT)
    tenant = as_account(TENANT)
    token = json.loads(tenant.read_text())["users"][0]["user"]["token"]
    wait_until(lambda: plane.allows(token, "list", "configmaps", "kube-public"), "the Role")
    refusal = raydrift("scale", "llm", "gpu=20", "--for", "1h", KUBECONFIG=tenant, status=3)
    assert "installation ops.fleet is 16" in refusal.message("failed")
    assert "ops.fleet" in raydrift("diff", "-A", "-o", "json").json["policy"]


def test_what_a_tenant_stores_reaches_neither_the_cronjob_nor_another_namespace(
    ns, new_namespace, api, raydrift, publish
):
    arguments = publish({"maxWorkers": 1})
    (policy,) = ns.all("ConfigMap")
    forged = json.loads(policy["data"]["policy.json"]) | {"maxWorkers": 99, "namespaces": []}
    ns.patch("ConfigMap", policy["metadata"]["name"], {"data": {"policy.json": json.dumps(forged)}})
    ns.managed()
    result = raydrift(*arguments, status=0)
    assert result.summary["held"] == 1
    assert result.summary["policy"] == "the options alone"
    assert api.seen(POLICIES) == []

    other = new_namespace()
    other.managed()
    services = raydrift("diff", "-A", "-o", "json").json["services"]
    assert [s["installations"] for s in services if s["namespace"] == other.name] == [[]]


def test_it_says_when_there_is_no_policy_or_one_cannot_be_read(ns, api, raydrift, publish):
    ns.managed()
    assert "no installation was found" in raydrift("diff", status=1).stdout
    publish({"maxWorkers": 1})
    (policy,) = (c["metadata"]["name"] for c in ns.all("ConfigMap") if "policy.json" in c["data"])
    ns.patch("ConfigMap", policy, {"data": {"policy.json": '{"maxWorkers": "hunter2"}'}})
    said = raydrift("diff", "-o", "json", status=1).json["policy"]
    assert f"could not be read, as ConfigMap {ns.name}/{policy}" in said
    assert "hunter" not in said
    api.on(POLICIES, status(403), times=1)
    assert "may not list ConfigMaps" in raydrift("diff", "-o", "json", status=1).json["policy"]


def test_a_run_does_not_go_on_without_limits_that_it_failed_to_fetch(ns, api, raydrift):
    ns.managed()
    api.on(POLICIES, status(500))
    raydrift("run", timeout(3), status=4)
    assert ns.counts() == (1, 1, 1)


def test_a_plan_of_manifests_takes_the_policy_among_them(ns, raydrift, publish, tmp_path):
    publish({"maxWorkers": 1})
    ns.managed()
    values = {
        "maxWorkers": 8,
        "services": {"llm": {"groups": {"gpu": {"replicas": 4, "maxReplicas": 4}}}},
    }
    rendered = Helm("helm4", tmp_path).render(values, "fleet", ns.name)["ConfigMap"]
    manifests = json.dumps({"kind": "List", "items": rendered})
    assert (
        raydrift("diff", "-f", "-", "-o", "json", stdin=manifests).json["services"][0]["state"]
        == "patched"
    )


@pytest.mark.parametrize("program", ["image", "script"])
@pytest.mark.parametrize(
    ("fleet", "own", "desired", "size"),
    [
        (LIMITS, {}, 20, 8),
        (LIMITS, {}, 2, 7),
        (LIMITS, {"maxWorkers": 20}, 20, 20),
        ({"observe": True}, {}, 9, 8),
        ({"observe": True}, {"observe": False}, 9, 9),
        ({"maxShrinks": 0}, {}, 2, 8),
    ],
)
def test_a_hook_obeys_the_cronjob_of_another_release(
    ns, raydrift, publish, tmp_path, program, fleet, own, desired, size
):
    publish(fleet | {"selector": "team=ml"})
    ns.managed(labels={"team": "ml"}, live=EIGHT["live"], desired={"gpu": (desired, 0, 32)})
    values = own | {"services": {"llm": {"groups": {"gpu": {"replicas": desired}}}}}
    if program == "script":
        result = Script(ns, tmp_path, ALONE | values)(0)
    else:
        hook = {"cronJob": {"enabled": False}, "hook": {"enabled": True}}
        result = raydrift(*publish(values | hook, "app"), status=0)
    assert ns.counts()[0] == size
    assert result.summary["policy"] == f"that of installation {ns.name}.fleet"
