"""The chart's script beside `raydrift run`, and what only the script can get wrong."""

import json
import secrets
from dataclasses import replace

import pytest

from reconciler.model.counts import Field
from reconciler.model.plan import HoldReason
from reconciler.model.replacement import Replacement
from reconciler.model.temporary import Owed
from reconciler.rules.annotations import ANNOTATIONS
from reconciler.rules.times import read_time
from reconciler.spec.owed import OWED, read_owed, read_replacements, write_owed
from tests.chart.hook_cases import AUTOSCALING, CASES, FOUR, ONE, TWO, Case, names_of
from tests.chart.rule_cases import EARLIER, LABELS, LATER, SELECTORS, override
from tests.lab import proxy
from tests.lab.admission import capping, refusing
from tests.lab.command import Command
from tests.lab.helm import CHART
from tests.lab.hook_script import ALONE, SCRIPT, Script, tls_proxy
from tests.lab.namespace import Namespace, worker_group
from tests.lab.pki import Authority

NOT_IN_THE_TABLE = {"scale-down-limit", "worker-limit"}  # integration/test_policy.py has them
NOT_IN_THE_TABLE |= {"workers-busy", "replacing"}  # they need a Ray
NOT_IN_THE_TABLE |= {"unmanaged"}  # only `diff --all` has it


@pytest.fixture(scope="module")
def outcomes(request, plane, tmp_path_factory):
    """Each program runs once for the cases with workers, and once for those without."""
    specs = (getattr(item, "callspec", None) for item in request.session.items)
    chosen = {spec.params.get("hook_case") for spec in specs if spec}
    found = {}
    for with_workers in (False, True):
        cases = {n: c for n, c in CASES.items() if n in chosen and bool(c.workers) == with_workers}
        values = {"services": {name: case.values() for name, case in cases.items()}}
        values |= (SCRIPT if with_workers else ALONE) | {
            "maxShrinks": 1000,
            "scaleDown": "idle-first",
        }
        for program in ("script", "run") if cases else ():
            ns = Namespace(plane, f"test-{secrets.token_hex(4)}")
            folder = tmp_path_factory.mktemp(program)
            for name, case in cases.items():
                case.create(ns, name)
            script = Script(ns, folder, values)
            kubeconfig = plane.write_kubeconfig(folder / "kubeconfig", namespace=ns.name)
            run = Command(folder, {"KUBECONFIG": kubeconfig})
            result = script() if program == "script" else run("run", *cases)
            assert result.status == (3 if any(c.invalid for c in cases.values()) else 0)
            for name, case in cases.items():
                found[program, name] = case.seen(ns, name, result)
            plane.request("DELETE", ns.path("RayService"))
    return found


@pytest.mark.parametrize("program", ["script", "run"])
@pytest.mark.parametrize("hook_case", names_of(CASES))
def test_the_script_and_run_agree(outcomes, program, hook_case):
    assert outcomes[program, hook_case] == CASES[hook_case].expected()


def test_the_table_has_every_hold_and_annotation():
    assert set(HoldReason) - NOT_IN_THE_TABLE == {r for case in CASES.values() for r in case.held}
    assert set(ANNOTATIONS) <= {key for case in CASES.values() for key in case.annotations}


@pytest.fixture
def script(ns, tmp_path):
    def make(case=None, **values):
        case = case or Case()
        case.create(ns, "llm")
        return Script(ns, tmp_path, ALONE | {"services": {"llm": case.values()}} | values)

    return make


@pytest.fixture
def between(plane):
    with tls_proxy(plane) as running:
        yield running


def test_it_writes_only_what_differs_and_only_once(ns, script, between):
    hook = script(Case((1, 1, 2)))
    changes = hook(0, between.url).lines("changed", cluster="llm-active", group="gpu")
    assert [(c["field"], c["old"], c["new"]) for c in changes] == [
        ("replicas", 1, 2),
        ("minReplicas", 1, 2),
    ]
    hook(0, between.url)
    (patch,) = between.seen("PATCH")
    assert [step["path"] for step in patch.json if step["op"] != "test"] == [
        "/spec/workerGroupSpecs/1/replicas",
        "/spec/workerGroupSpecs/1/minReplicas",
    ]


@pytest.mark.parametrize(("value", "event"), [("observe", "held"), ("dryRun", "would change")])
def test_it_can_report_without_writing(ns, script, value, event):
    hook = script(**{value: True})
    before = ns.versions()
    assert hook(0).lines(event)
    assert ns.versions() == before


def test_under_any_it_shrinks_with_no_leave_to_list_anything(ns, script):
    summary = script(Case(FOUR), scaleDown="any")(0).summary
    assert ns.counts() == TWO
    assert "may not list ConfigMaps" in summary["policy"]


def test_the_bounds_that_an_ended_override_left_fail_no_release(ns, script):
    ended = override("gpu", 6, EARLIER)
    hook = script(Case((6, 6, 6), (None, None, 4), annotations=ended, cluster_spec=AUTOSCALING))
    assert "ended override" in hook(0).message("left alone")
    assert ns.counts() == (6, 6, 6)


def test_bounds_set_by_hand_during_a_pause_fail_no_release(ns, script):
    paused = {"raydrift.io/paused-until": LATER}
    hook = script(Case((6, 6, 6), (2, None, None), own_counts=(2, 0, 4), annotations=paused))
    assert "before the pause ends" in hook(0).message("left alone")
    ns.annotate("llm", "raydrift.io/paused-until", None)
    assert "out of order" in hook(3).message("invalid")
    assert ns.counts() == (6, 6, 6)


def record_an_override(ns, before, written):
    line = {"group": "gpu", "until": EARLIER, "before": before, "written": written}
    annotations = {OWED: json.dumps(line, separators=(",", ":"))}
    ns.patch("RayCluster", "llm-active", {"metadata": {"annotations": annotations}})


def owed(ns):
    return read_owed(ns.get("RayCluster", "llm-active")["metadata"]["annotations"].get(OWED, ""))


def test_nor_do_those_of_an_override_that_resume_has_removed(ns, script):
    hook = script(Case((6, 6, 6), (None, None, 4), cluster_spec=AUTOSCALING))
    record_an_override(ns, {"minReplicas": 1}, {"minReplicas": 6})
    assert "ended override" in hook(0).message("left alone")
    assert ns.counts() == (6, 6, 6)
    assert owed(ns)["gpu"].before == {"minReplicas": 1}


def test_it_settles_what_an_ended_override_owes_of_the_counts_that_it_is_given(ns, script):
    hook = script(Case((6, 0, 8), (6, 0, 8)))
    record_an_override(ns, {"replicas": 0}, {"replicas": 6})
    hook(0)
    assert ns.counts() == (6, 0, 8)
    assert owed(ns) == {}


def test_heads_that_are_silent_fail_no_release_and_keep_no_service_waiting(ns, tmp_path):
    more = {"cpu": {"maxReplicas": 3}}
    shrinks = Case(TWO, ONE, more_desired=more, workers={"a": "idle", "b": "ready"})
    cases = {"a": shrinks, "b": shrinks, "c": shrinks, "d": shrinks, "grows": Case()}
    for number, (name, case) in enumerate(cases.items(), 1):
        case.create(ns, name)
        ns.head(f"{name}-head", f"{name}-active")
        ns.patch("Pod", f"{name}-head/status", {"status": {"podIP": f"127.0.0.{number}"}})
    values = {"services": {name: case.values() for name, case in cases.items()}, "timeout": 12}
    hook = Script(ns, tmp_path, ALONE | values)
    waits = "import sys, time; time.sleep(int(sys.argv[1]))"
    (volume,) = (each for each in hook.pod["volumes"] if "configMap" in each)
    ns.patch("ConfigMap", volume["configMap"]["name"], {"data": {"probe.py": waits}})
    assert len(hook(0).lines("held", reason="ray-unreachable")) == 4
    assert ns.counts("grows-active") == TWO
    assert ns.counts("d-active", "cpu") == (1, 1, 3)


@pytest.mark.parametrize("limit", ["16", -1, [1]])
def test_a_policy_that_cannot_be_read_is_named_and_passed_over(ns, script, limit):
    hook = script()
    policy = {"installation": "x", "cronJob": True, "namespaces": [], "selector": "!x"}
    data = {"policy.json": json.dumps(policy | {"maxWorkers": limit})}
    forged = ns.manifest("v1", "ConfigMap", "forged", data=data)
    forged["metadata"]["labels"] = {"raydrift.io/policy": "true"}
    ns.plane.create(forged)
    assert "forged is not as the chart writes it" in hook(0).summary["policy"]
    assert ns.counts() == TWO


def test_alone_it_takes_any_lower_autoscaled_maximum_for_a_loss(ns, script):
    case = replace(CASES["reshaped-autoscaled"], workers={})
    assert script(case, scaleDown="any")(0).lines("held", reason="reshaped")
    assert ns.counts() == case.live


def test_in_an_image_without_ray_it_leaves_running_workers_and_says_why(ns, script):
    more = {"cpu": {"maxReplicas": 3}}
    hook = script(Case(TWO, ONE, more_desired=more, workers={"a": "idle", "b": "ready"}))
    ns.head()
    ns.patch("Pod", "llm-head/status", {"status": {"podIP": "127.0.0.1"}})
    assert "No module named 'ray'" in hook(0).message("held", reason="ray-unreachable")
    assert ns.counts()[0] == 2
    assert ns.counts(group="cpu") == (1, 1, 3)
    assert ns.named_for_deletion(position=1) == []


def test_under_autoscaling_it_lowers_a_maximum_only_to_the_workers_that_run(ns, script):
    workers = {"a": "idle", "b": "ready", "c": "pending"}
    result = script(Case((3, 3, 8), ONE, cluster_spec=AUTOSCALING, workers=workers))(0)
    assert ns.counts() == (3, 1, 2)
    assert result.lines("held", reason="workers-busy")


@pytest.mark.parametrize(("selector", "matches"), SELECTORS.items())
def test_it_reads_a_selector_as_the_api_server_does(ns, script, selector, matches):
    script(Case(labels=LABELS), selector=selector)(0 if matches else 3)
    listed = ns.plane.kubectl("get", "rayservices", "-n", ns.name, "-l", selector, "-o", "name")
    assert (ns.counts() == TWO) == bool(listed) == matches


@pytest.mark.parametrize("race", ["group-inserted", "autoscaling-on", "paused-and-rewritten"])
def test_a_cluster_that_changes_under_the_patch_is_read_again(ns, script, between, race):
    hook = script()
    step, after = {
        "group-inserted": (("workerGroupSpecs/0", worker_group("new", ONE)), TWO),
        "autoscaling-on": (("enableInTreeAutoscaling", True), (1, 2, 2)),
        "paused-and-rewritten": (("workerGroupSpecs/1/maxReplicas", 9), (1, 1, 9)),
    }[race]

    def change():
        if race.startswith("paused"):
            ns.annotate("llm", "raydrift.io/paused-until", LATER)
        operation = {"op": "add", "path": f"/spec/{step[0]}", "value": step[1]}
        ns.patch("RayCluster", "llm-active", [operation])

    between.on("PATCH", proxy.after(change), times=1)
    hook(0, between.url)
    assert ns.counts() == after
    assert ns.counts(group="cpu") == ONE


def test_it_outlasts_passing_faults_and_finds_a_cluster_that_came_meanwhile(ns, script, between):
    hook = script(Case(roles=("active", "pending")))
    ns.name_clusters("llm", active="llm-active")
    between.on("GET", proxy.status(429), times=1)
    between.on("GET", proxy.html(502), times=1)
    roll = proxy.after(lambda: ns.name_clusters("llm", "llm-active", "llm-pending"))
    between.on("PATCH", roll, times=1)
    between.on("PATCH", proxy.lose_reply, times=1)
    hook(0, between.url)
    assert ns.counts() == TWO
    assert ns.counts("llm-pending") == TWO


def test_a_refused_patch_fails_it_but_spares_the_other_cluster(ns, script):
    hook = script(Case(roles=("active", "pending")))
    with refusing(ns, "llm-active"):
        assert "GPU counts are frozen" in hook(4).message("failed")
    assert ns.counts() == ONE
    assert ns.counts("llm-pending") == TWO


def test_a_patch_that_is_altered_on_its_way_fails_it(ns, script):
    hook = script(Case(more_desired={"cpu": {"maxReplicas": 3}}))
    with capping(ns, "llm-active", 2):
        assert "changed the patch" in hook(4).message("failed")


def test_a_server_that_hangs_or_is_not_trusted_fails_it(plane, script, between, tmp_path):
    hook = script(timeout=1)
    between.on("GET", proxy.hang)
    assert "Out of time" in hook(4, between.url).message("failed")
    (tmp_path / "other").mkdir()
    with tls_proxy(plane, Authority(tmp_path / "other")) as stranger:
        hook(4, stranger.url)
    assert stranger.requests == []


SERVICES = {"services": {"llm": Case().values()}}


@pytest.mark.parametrize(("mode", "lists"), [("any", []), (None, ["configmaps", "pods"])])
def test_alone_its_role_has_only_what_it_needs(helm, mode, lists):
    assert helm.render(ALONE | SERVICES | {"scaleDown": mode})["Role"][0]["rules"] == [
        {"apiGroups": ["ray.io"], "resources": ["rayservices"], "verbs": ["get"]},
        {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]},
        *({"apiGroups": [""], "resources": [each], "verbs": ["list"]} for each in lists),
    ]


@pytest.mark.parametrize(
    ("context", "flags", "user"),
    [
        ({}, [], 1000),
        ({"runAsUser": 7}, [], 7),
        ({}, ["--api-versions=security.openshift.io/v1"], None),
    ],
)
def test_it_has_a_user_so_that_an_image_of_roots_starts(helm, context, flags, user):
    (job,) = helm.render(ALONE | SERVICES | {"podSecurityContext": context}, flags=flags)["Job"]
    assert job["spec"]["template"]["spec"]["securityContext"].get("runAsUser") == user


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"extraArgs": ["--max-workers=1"], "context": "c"}, "honour context, extraArgs"),
        ({"extraEnv": [{"name": "RAYDRIFT_FAIL_ON", "value": "held"}]}, "RAYDRIFT_FAIL_ON"),
        ({"hook": SCRIPT["hook"] | {"wait": 60}}, "cannot honour hook.wait"),
        ({"hook": SCRIPT["hook"] | {"services": [{"name": "a"}]}}, "honour hook.services"),
        ({"hook": {"script": {"enabled": True}}}, "needs hook.script.image"),
        ({"hook": {"script": {"enabled": True, "image": "ray:{{ .Values.no }}"}}}, "no tag"),
        ({"selector": "team={{ .Values.no }},a=b"}, "an empty value"),
        ({"services": {}}, "needs services"),
    ],
)
def test_the_chart_refuses_it_beside_what_it_cannot_honour(helm, values, complaint):
    values = SCRIPT | SERVICES | values
    assert complaint in helm("template", "demo", CHART, values=values, status=1).stderr


def test_a_group_whose_workers_are_being_replaced_keeps_its_spare(ns, script):
    run = script(Case(live=TWO, desired=ONE))
    spare = dict.fromkeys(Field, 1)
    replacement = Replacement(
        frozenset(["old"]), read_time(LATER), added=spare, written=dict.fromkeys(Field, 2)
    )
    ended = Owed(read_time(EARLIER), {Field.REPLICAS: 1}, {Field.REPLICAS: 1})
    record = write_owed({"gpu": ended}, {"gpu": replacement})
    ns.patch("RayCluster", "llm-active", {"metadata": {"annotations": {OWED: record}}})
    assert run().lines("held", reason="replacing")
    left = ns.get("RayCluster", "llm-active")["metadata"]["annotations"][OWED]
    assert ns.counts() == TWO
    assert read_owed(left) == {}
    assert read_replacements(left) == {"gpu": replacement}


@pytest.mark.parametrize(
    ("replicas", "after", "more"),
    [
        (4, (4, 0, 8), {}),
        (1, (1, 0, 1), {}),
        (1, (1, 0, 1), {"annotations": {"raydrift.io/scale-down": "any"}}),
        (1, (1, 0, 1), {"group": {"scaleStrategy": {"workersToDelete": ["draining:llm-a"]}}}),
    ],
)
def test_it_ends_a_replacement_whose_time_is_over(ns, script, replicas, after, more):
    """The release gives the maximum only where it must rise, so else the spare's is taken back."""
    desired = (replicas, None, 8 if replicas > 1 else None)
    workers = {"a": "ready", "b": "idle"}
    run = script(Case((2, 0, 2), desired, workers=workers, **more), scaleDown="idle-first")
    raised = (Field.REPLICAS, Field.MAX)
    over = Replacement(
        frozenset(["llm-a"]),
        read_time(EARLIER),
        added=dict.fromkeys(raised, 1),
        written=dict.fromkeys(raised, 2),
    )
    record = write_owed({}, {"gpu": over})
    ns.patch("RayCluster", "llm-active", {"metadata": {"annotations": {OWED: record}}})
    assert run().lines("held") == []
    assert ns.counts() == after
    assert ns.named_for_deletion(position=1) == ["llm-b"] * (replicas == 1)
    assert OWED not in ns.get("RayCluster", "llm-active")["metadata"]["annotations"]


def test_it_does_not_name_a_pod_that_is_shutting_down_for_minutes(ns, script):
    run = script(Case(TWO, ONE, workers={"a": "ready", "b": "ready"}), scaleDown="idle-first")
    ns.evict("llm-a")
    assert "shutting down" in run().message("held", reason="replacing")
    assert ns.counts() == TWO
    assert ns.named_for_deletion(position=1) == []


def test_a_growth_does_not_wait_for_a_replacement(ns, script):
    run = script(Case(live=TWO, desired=FOUR))
    record = write_owed({}, {"gpu": Replacement(frozenset(["old"]), read_time(LATER))})
    ns.patch("RayCluster", "llm-active", {"metadata": {"annotations": {OWED: record}}})
    run()
    assert ns.counts() == FOUR
