"""`diff -f`, `diff --all`, Markdown and quotas."""

import json
import shutil
from html import unescape

import pytest
import yaml
from markdown_it import MarkdownIt

from reconciler.spec.selector import matcher
from tests.lab.helm import CHART, Helm
from tests.lab.namespace import cluster_spec, spec_text, worker_group
from tests.lab.preview import ONE, READ_ONLY, plan, service, words
from tests.lab.tools import ROOT


def configmap(name="llm-workers", **groups):
    data = {"workers.yaml": spec_text(**groups)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def test_it_plans_only_what_the_manifests_touch_and_only_reads(ns, raydrift, as_account):
    ns.managed(live={"gpu": (3, 1, 4)}, desired={"gpu": (3, 1, 4)})
    ns.managed("untouched")
    for name, state in (("busy", "ready"), ("idle", "idle"), ("stuck", "pending")):
        ns.worker(name, state)
    ns.head()
    versions, reader = ns.versions(), as_account(READ_ONLY | {"pods": ["list"]})
    elsewhere = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "x", "namespace": "y"},
    }
    options = ["--kubeconfig", reader]
    found = plan(raydrift, configmap(gpu=(1, 1, 4)), elsewhere, options=options, status=1)
    (group,) = found.pop("llm")["clusters"][0]["groups"]
    assert group["gpuChange"] == -2
    assert group["remove"] == ["stuck", "idle"]
    assert found == {}
    assert ns.versions() == versions


@pytest.mark.crd_dependent
def test_it_says_what_kuberay_will_do_and_at_what_cost(ns, raydrift):
    for name in ("same", "rolled", "appended"):
        ns.managed(name, **ONE)
    bigger = worker_group("gpu", (7, 1, 8))
    bigger["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = 8
    own = {"annotations": {"raydrift.io/source": "rayservice"}}
    manifests = [
        service("same"),
        service("rolled", [bigger], **own),
        service("appended", ONE["live"] | {"cpu": (2, 2, 2)}),
        service("new"),
        configmap("new-workers", gpu=(3, 1, 4)),
        service("unmanaged", labels={}),
    ]
    found = {name: each["rollout"] for name, each in plan(raydrift, *manifests, status=1).items()}
    assert found.pop("same") is None
    assert {name: (each["kind"], each["pods"], each["gpus"]) for name, each in found.items()} == {
        "rolled": ("roll", 7, 56),
        "appended": ("append", 2, 0),
        "new": ("create", 3, 3),
    }
    (raydrift.home / "manifests").mkdir()
    (raydrift.home / "manifests" / "all.yaml").write_text(yaml.safe_dump_all(manifests))
    table = words(raydrift("diff", "-f", "manifests", status=1).stdout)
    assert "rolls the cluster: A new cluster gets 7 pods (56 GPUs)" in table
    assert "containers[0].resources.limits.nvidia.com/gpu" in table
    assert table.endswith("New clusters and groups get 12 pods (59 GPUs).")


@pytest.mark.needs_field("RayService.spec.suspend")
def test_a_future_cluster_is_held_as_a_live_one_would_be(ns, raydrift):
    ns.managed("suspended", **ONE)
    suspend = ["--type=merge", "-p", '{"spec": {"suspend": true}}']
    ns.plane.kubectl("patch", "rayservice", "suspended", "-n", ns.name, *suspend)
    ns.managed("appended", live={"gpu": (8, 1, 8)}, desired={"gpu": (8, 1, 8)})
    manifests = [
        service("new"),
        configmap("new-workers", gpu=(100, 1, 100)),
        service("suspended", [worker_group("gpu", (2, 1, 8), rayStartParams={"a": "b"})]),
        configmap("suspended-workers", gpu=(8, 1, 8)),
        service("appended", {"gpu": (2, 1, 8), "cpu": (1, 1, 1)}),
    ]
    options = ["--max-workers", 16, "--fail-on", "worker-limit"]
    found = {
        n: s["rollout"] for n, s in plan(raydrift, *manifests, options=options, status=5).items()
    }
    assert {
        name: (each["pods"], each["podsReset"], [hold["reason"] for hold in each["holds"]])
        for name, each in found.items()
    } == {
        "new": (1, 0, ["worker-limit"]),
        "suspended": (2, 0, ["suspended"]),
        "appended": (1, 6, []),
    }
    table = words(raydrift("diff", "-f", "-", *options, stdin=yaml.safe_dump_all(manifests)).stdout)
    assert "hold worker-limit (after the rollout)" in table
    assert table.endswith("KubeRay's reset of other groups removes 6 pods (6 GPUs).")


@pytest.mark.parametrize("overridden", [False, True])
@pytest.mark.parametrize(
    ("group", "said"),
    [
        (worker_group("gpu", (1, 1, 2), rayStartParams={"a": "b"}), "replicas 8 is outside"),
        (worker_group("a100", (8, 1, 10)), 'group "gpu" will be in neither'),
    ],
)
def test_a_spec_that_the_roll_would_make_invalid_fails_now(ns, raydrift, group, said, overridden):
    cpu = {"cpu": (1, 1, 2)}
    ns.managed(live={"gpu": (8, 1, 10)} | cpu, desired={"gpu": (8, None, None)})
    if overridden:
        raydrift("scale", "llm", "cpu=2", "--for", "1h", status=0)
    stdin = yaml.safe_dump(service(groups=[group, worker_group("cpu", cpu["cpu"])]))
    assert said in words(raydrift("diff", "-f", "-", stdin=stdin, status=3).stdout)


def test_a_pod_label_named_status_is_no_change(ns, raydrift):
    group = worker_group("gpu", (1, 1, 4))
    group["template"]["metadata"] = {"labels": {"status": "canary"}}
    ns.managed(live=[group], desired=ONE["desired"])
    assert plan(raydrift, service(groups=[group]), status=0)["llm"]["rollout"] is None


def test_labels_and_annotations_end_up_as_after_an_apply(ns, raydrift):
    ns.managed(labels={}, **ONE)
    observed = service(labels={}, annotations={"raydrift.io/mode": "observe"})
    ns.plane.kubectl("apply", "-n", ns.name, "-f", "-", stdin=json.dumps(observed))
    ns.plane.kubectl("label", "rayservice", "llm", "-n", ns.name, "raydrift.io/enabled=true")
    raydrift("pause", "llm", "--for", "1h", status=0)
    manifests = [service(labels={}), configmap(gpu=(2, 1, 4))]
    planned = plan(raydrift, *manifests, status=1)["llm"]["clusters"][0]["holds"]
    ns.plane.kubectl("apply", "-n", ns.name, "-f", "-", stdin=yaml.safe_dump_all(manifests))
    real = raydrift("diff", "-o", "json", status=1).json["services"][0]["clusters"][0]["holds"]
    assert planned == real
    assert [hold["reason"] for hold in planned] == ["paused"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no manifest found"),
        ("kind: ConfigMap\ndata: [", "<stdin>:2"),
        (spec_text(gpu=(1, 1, 1)), "a bare spec names no service"),
        ("workerGroupSpecs: [", "a bare spec names no service"),
        (yaml.safe_dump(configmap() | {"kind": "Configmap"}), "write ConfigMap"),
        (yaml.safe_dump(service() | {"spec": {"serveConfigV2": "a: ["}}), "serveConfigV2: broken"),
    ],
)
def test_input_that_cannot_be_planned_is_never_a_plan_without_changes(offline, text, cause):
    result = offline("diff", "-f", "-", stdin=text, status=3)
    assert cause in result.message("failed")
    assert result.stdout == ""


def test_a_manifest_for_raydrift_that_reaches_no_service_is_an_error(ns, new_namespace, raydrift):
    ns.managed(**ONE)
    elsewhere = {"namespace": new_namespace().name}
    misplaced = configmap(gpu=(0, 0, 4))
    misplaced["metadata"] |= elsewhere
    manifests = [
        service(),
        misplaced,
        configmap("lm-workers", gpu=(2, 1, 4)),
        service("typo", labels={"raydrift.io/enable": "true"}),
        service(**elsewhere, annotations={"raydrift.io/source": "rayservice"}),
    ]
    stdin = yaml.safe_dump_all(manifests)
    said = [
        f"no managed service uses ConfigMap {elsewhere['namespace']}/llm-workers",
        f"no managed service uses ConfigMap {ns.name}/lm-workers",
        f"RayService {ns.name}/typo would not be managed",
    ]
    for options in ([], ["llm", "-o", "markdown"], ["-o", "json", "--allow-invalid"]):
        text = words(raydrift("diff", "-f", "-", *options, stdin=stdin, status=3).stdout)
        assert [each for each in said if each not in text] == []
    stdin = yaml.safe_dump(manifests[-1])
    result = raydrift("diff", "-f", "-", "-n", ns.name, stdin=stdin, status=3)
    assert f"would be new, and leave {ns.name}/llm as it is" in result.message("not found")


def test_a_chart_must_be_rendered_into_its_namespace(ns, raydrift, tmp_path):
    shutil.copytree(ROOT / "docs/example-chart", chart := tmp_path / "llm")
    shutil.copytree(CHART, chart / "charts/raydrift")
    ns.managed(live={"gpu": (6, 0, 8)}, desired={"gpu": (6, 0, 8)})

    def piped(*options, status):
        to_zero = "--set=raydrift.services.model.groups.gpu.replicas=0"
        rendered = Helm("helm4", tmp_path)("template", "llm", chart, to_zero, *options).stdout
        return raydrift("diff", "-f", "-", "-n", ns.name, stdin=rendered, status=status).stdout

    assert "no managed service uses ConfigMap default/llm-workers" in words(piped(status=3))
    assert "gpu replicas 6 0 -6 -6" in words(piped("-n", ns.name, status=1))


def test_unrelated_objects_and_other_services_are_harmless(ns, raydrift):
    ns.managed(**ONE)
    ns.managed("other", **ONE)
    celery = configmap("celery-workers") | {"data": {"workers.yaml": "concurrency: 4"}}
    celery["metadata"]["namespace"] = "closed"
    manifests = [
        *(configmap(f"{name}-workers", **ONE["live"]) for name in ("llm", "other", "off")),
        service("off", labels={"raydrift.io/enabled": "false"}),
        service("foreign", labels={}),
        celery,
    ]
    stdin = yaml.safe_dump_all(manifests)
    assert len(raydrift("diff", "-f", "-", stdin=stdin, status=0).lines("spec warning")) == 2
    assert list(plan(raydrift, *manifests, options=["llm"], status=0)) == ["llm"]


def test_markdown_says_how_many_messages_it_leaves_out(ns, raydrift):
    manifests = yaml.safe_dump_all(configmap(f"c{n}", gpu=(2, 1, 4)) for n in range(23))
    text = raydrift("diff", "-f", "-", "-o", "markdown", stdin=manifests, status=3).stdout
    assert text.count("error:") == 20
    assert "3 more messages did not fit" in text


def test_a_roll_that_is_not_certain_says_so_in_each_output(ns, raydrift):
    ns.managed(**ONE)
    ns.patch("RayCluster", "llm-active", {"spec": {"rayVersion": "edited"}})  # its hash is made up
    stdin = yaml.safe_dump(service())
    for options in ([], ["-o", "markdown"]):
        text = words(raydrift("diff", "-f", "-", *options, stdin=stdin, status=0).stdout)
        assert "may roll: The cluster's hash fits neither" in text
        assert "1 service may roll." in text
    rollout = plan(raydrift, service())["llm"]["rollout"]
    assert rollout["kind"] == "roll"
    assert rollout["fields"] == ["rayVersion"]
    assert "hash fits neither" in rollout["mayRoll"]


def test_serve_that_grows_beyond_the_workers_is_a_warning(ns, raydrift):
    def serving(name, replicas, groups=ONE["live"]):
        model = {"model_loading_config": {}, "deployment_config": {"num_replicas": replicas}}
        config = {"applications": [{"import_path": "a:b", "args": {"llm_configs": [model]}}]}
        manifest = service(name, groups, namespace=ns.name)
        manifest["spec"]["serveConfigV2"] = yaml.safe_dump(config)
        return manifest

    def warned(services):
        return {each["name"] for each in services if "at least 2 GPUs" in str(each["warnings"])}

    manifests = [
        serving("fits", 1),
        serving("grows", 2),
        serving("rolls", 2, [worker_group("gpu", (1, 1, 4), rayStartParams={"a": "b"})]),
        serving("appends", 2, ONE["live"] | {"more-gpus": (1, 1, 1)}),
    ]
    healthy = {"activeServiceStatus": {"applicationStatuses": {"a": {"status": "RUNNING"}}}}
    for name in (each["metadata"]["name"] for each in manifests):
        ns.managed(name, **ONE)
        ns.patch("RayService", f"{name}/status", {"status": healthy})
    assert warned(plan(raydrift, *manifests).values()) == {"grows", "rolls"}

    ns.patch("RayService", "grows", {"spec": manifests[1]["spec"]})
    healthy["activeServiceStatus"]["applicationStatuses"]["a"]["status"] = "DEPLOYING"
    ns.patch("RayService", "grows/status", {"status": healthy})
    ns.managed("stuck", roles=("active", "pending"), spec=manifests[1]["spec"], **ONE)
    healthy["activeServiceStatus"]["applicationStatuses"]["a"]["status"] = "RUNNING"
    ns.patch("RayService", "stuck/status", {"status": healthy})
    assert warned(raydrift("diff", "-o", "json").json["services"]) == {"grows", "stuck"}


def test_all_also_shows_services_that_have_not_opted_in(ns, raydrift):
    ns.managed(**ONE)
    ns.managed("other", labels={}, annotations={"raydrift.io/mode": "typo"})
    ns.delete("ConfigMap", "other-workers")
    raydrift("diff", status=0)
    llm, other = raydrift("diff", "--all", "-o", "json", status=1).json["services"]
    assert llm["managed"] is True
    assert other["managed"] is False
    assert other["errors"] == []
    (cluster,) = other["clusters"]
    assert [hold["reason"] for hold in cluster["holds"]] == ["unmanaged"]
    assert cluster["groups"][0]["next"] == cluster["groups"][0]["live"]
    assert cluster["groups"][0]["podChange"] == 1


def test_selectors_match_as_on_the_api_server(ns):
    labelled = {"none": {}, "a": {"t": "a"}, "b": {"t": "b", "x.io/y": "1"}, "empty": {"t": ""}}
    for name, labels in labelled.items():
        ns.service(name, cluster_spec({}), labels=labels)
    for selector in ["t", "!t", "t=a", "t == b", "t!=a", "t=", "t in (a, b),x.io/y", "t notin (a)"]:
        listed = ns.plane.kubectl("get", "rayservices", "-n", ns.name, "-l", selector, "-o", "name")
        expected = {line.partition("/")[2] for line in listed.split()}
        assert {name for name, labels in labelled.items() if matcher(selector)(labels)} == expected


def test_in_markdown_users_text_stays_text(ns, raydrift):
    name = "a|b\\|`c` **d** [e](f) <img src=g> @h\n```\n# i &amp;"
    ns.managed(live={name: (1, 1, 1)}, desired={name: (2, 2, 2)})
    raydrift("pause", "llm", "--for", "1h", "--reason", "``` ```` </pre> @team", status=0)
    text = raydrift("diff", "-o", "markdown", status=1).stdout
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert html.count("<td") == 3 * 8
    assert html.count("<h") == 1
    assert html.count("<pre>") == 3
    cell = html.split("<td><code>")[2].partition("</code>")[0]
    assert "@<!-- -->h" in cell
    cell = cell.replace("<!-- -->", "")
    assert "<" not in cell
    assert unescape(cell) == name.replace("\n", "\\n")
    assert "``` ```` </pre> @team" in words(unescape(html.partition("<pre>")[2]))
    assert html.endswith("</code></pre>\n")


def test_growth_beyond_a_quota_is_a_warning_for_whoever_may_read_it(ns, api, raydrift, as_account):
    ns.managed(**ONE)
    ns.managed("other", **ONE)
    hard = {"requests.nvidia.com/gpu": "5", "limits.memory": "1Ti", "pods": "100"}
    ns.plane.create(ns.manifest("v1", "ResourceQuota", "gpus", spec={"hard": hard}))
    ns.patch("ResourceQuota", "gpus/status", {"status": {"used": {"requests.nvidia.com/gpu": "2"}}})
    raydrift("diff", status=0)
    assert api.seen("resourcequotas") == []

    fits = configmap(gpu=(4, 1, 4))
    assert plan(raydrift, fits)["llm"]["warnings"] == []
    both = [fits, configmap("other-workers", gpu=(2, 1, 4))]
    (warning,) = plan(raydrift, *both, status=1)["llm"]["warnings"]
    assert "need 4 more requests.nvidia.com/gpu with the namespace's other services" in warning
    assert "ResourceQuota gpus has 3 of 5 left" in warning
    options = ["--kubeconfig", as_account(READ_ONLY)]
    assert plan(raydrift, *both, options=options, status=1)["llm"]["warnings"] == []
    assert "has 3 of 5 left" in raydrift("scale", "llm", "gpu=5", "--for", "1h", status=0).stdout
