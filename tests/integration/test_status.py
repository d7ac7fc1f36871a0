"""`raydrift status`."""

from tests.lab.admission import refusing
from tests.lab.conditions import READY, report_healthy, report_ready
from tests.lab.namespace import cluster_spec
from tests.lab.proxy import status

TWO = {"live": {"gpu": (2, 0, 4)}, "desired": {"gpu": (2, 0, 4)}}


def rows(result):
    """By name. Every row splits into as many words as the header."""
    header, *lines = (line.split() for line in result.stdout.splitlines())
    found = (dict(zip(header, line, strict=True)) for line in lines)
    return {row.pop("NAME"): row for row in found}


def cells(row, *headings):
    return [row[each] for each in headings]


def test_each_service_has_one_row_and_nothing_is_written(ns, raydrift, publish):
    publish({})
    ns.managed("llm", **TWO)
    for name, state in (("a", "ready"), ("b", "pending")):
        ns.worker(name, state)
    ns.managed("rolling", roles=["active", "pending"])
    ns.managed("paused")
    raydrift("pause", "paused", "--for=90m", status=0)
    ns.managed("scaled", **TWO)
    raydrift("scale", "scaled", "gpu=3", "--for=30m", status=0)
    ns.managed("broken")
    ns.configmap("broken-workers", "workerGroupSpec: []")
    ns.managed("edited", **TWO)
    ns.set_counts("edited", (4, 0, 4), kind="RayService")
    ns.service("other", cluster_spec({"gpu": (1, 1, 1)}), labels={})
    versions = ns.versions()

    result = raydrift("status", status=0)
    shown = rows(result)
    assert shown["llm"] == {
        "STATE": "in-sync",
        "HEALTH": "degraded",
        "WORKERS": "1/2",
        "GPUS": "1",
        "HOLDS": "<none>",
        "FINDINGS": "<none>",
        "PAUSE/OVERRIDE": "<none>",
        "INSTALLATION": f"{ns.name}.fleet",
    }
    assert cells(shown["rolling"], "STATE", "WORKERS") == ["drifted", "0/2+0/2"]
    assert cells(shown["paused"], "STATE", "HOLDS") == ["held", "paused"]
    assert shown["paused"]["PAUSE/OVERRIDE"].startswith("paused(1h")
    assert shown["scaled"]["WORKERS"] == "0/3"
    assert shown["scaled"]["PAUSE/OVERRIDE"][:6] == "gpu=3("
    assert cells(shown["broken"], "STATE", "WORKERS") == ["invalid", "0/?"]
    assert shown["edited"]["FINDINGS"] == "service-disagrees"
    assert f"{ns.name}/broken: error: ConfigMap" in result.stderr
    assert "an edit of only the RayService changes no worker" in result.stderr
    assert "other" not in shown
    everything = rows(
        raydrift("status", "--all", "other", "llm", "-n", ns.name, "-n", "default", status=0)
    )
    assert cells(everything["other"], "NAMESPACE", "STATE") == [ns.name, "unmanaged"]
    assert "llm" in everything

    (llm,) = raydrift("status", "llm", "-o", "json", status=0).json["services"]
    census = {"name": "llm-active", "role": "active", "running": 1, "desired": 2, "gpus": 1}
    assert llm["state"] == "in-sync"
    assert llm["clusters"] == [census]
    assert llm["covered"] is True
    assert ns.versions() == versions


def test_a_service_that_no_installation_covers_is_pointed_out(ns, api, raydrift, publish):
    publish({"selector": "raydrift.io/enabled=true,team=search"})
    ns.managed()
    ns.worker("a")
    result = raydrift("status", status=0)
    assert rows(result)["llm"]["INSTALLATION"] == "<none>"
    assert f"{ns.name}/llm: not covered: No installation covers this service" in result.stderr
    assert raydrift("status", "-o", "json", status=0).json["services"][0]["covered"] is False
    planned = " ".join(raydrift("diff", status=1).stdout.split())
    assert f"No run will mend {ns.name}/llm" in planned

    api.on(r"GET .*labelSelector=raydrift.io%2Fpolicy", status(403))
    unknown = raydrift("status", status=0)
    assert rows(unknown)["llm"]["INSTALLATION"] == "?"
    assert unknown.stderr == ""


def test_a_patch_that_runs_cannot_land_shows_as_failed(ns, raydrift):
    ns.managed()
    report_ready(ns)
    with refusing(ns, "llm-active"):
        raydrift("run", status=4)
    result = raydrift("status", status=0)
    assert rows(result)["llm"]["STATE"] == "failed"
    assert "GPU counts are frozen" in result.stderr
    ns.set_counts("llm-active", (2, 2, 2))
    assert rows(raydrift("status", status=0))["llm"]["STATE"] == "in-sync"


def test_health_follows_kuberays_status_in_the_table_and_in_json(ns, raydrift):
    for name in ("fine", "headless", "sick"):
        ns.managed(name, **TWO)
        report_healthy(ns, name, workers=2)
        for pod in "ab":
            ns.worker(f"{name}-{pod}", "idle", cluster=f"{name}-active")
    ns.worker("debugged", cluster="fine-active")
    ns.patch("Pod", "debugged", {"metadata": {"labels": {"ray.io/group": None}}})
    unready = READY | {"status": "False", "reason": "ZeroServeEndpoints"}
    ns.patch("RayService", "headless/status", {"status": {"conditions": [unready]}})
    sick = {"applicationStatuses": {"app": {"status": "UNHEALTHY", "message": "no\nmemory"}}}
    ns.patch("RayService", "sick/status", {"status": {"activeServiceStatus": sick}})

    result = raydrift("status", status=0)
    assert [(name, *cells(row, "HEALTH", "WORKERS")) for name, row in rows(result).items()] == [
        ("headless", "down", "2/2"),
        ("sick", "degraded", "2/2"),
        ("fine", "healthy", "2/2"),
    ]
    assert "headless: down: KubeRay says that the service is not ready: ZeroServe" in result.stderr
    for command in ("status", "diff"):
        (shown,) = raydrift(command, "sick", "-o", "json", status=0).json["services"]
        assert shown["health"] == "degraded"
        assert shown["healthMessage"].endswith("is UNHEALTHY (no memory).")


def test_a_service_that_a_finalizer_keeps_is_deleting(ns, raydrift):
    ns.managed()
    ns.patch("RayService", "llm", {"metadata": {"finalizers": ["example.com/wait"]}})
    ns.delete("RayService", "llm")
    ns.delete("ConfigMap", "llm-workers")
    result = raydrift("status", "llm", status=0)
    assert cells(rows(result)["llm"], "STATE", "HEALTH") == ["no-cluster", "deleting"]
    assert "example.com/wait" in result.stderr
    assert "example.com/wait" in raydrift("wait", "llm", status=5).stdout


def test_the_same_failure_of_many_services_is_told_once(ns, api, raydrift):
    for name in ("chat", "llm", "rerank"):
        ns.managed(name, labelled_configmap=False)
    api.on("GET .*/configmaps/.*-workers", status(403))
    said = raydrift("status", status=0).stderr.splitlines()
    (error,) = (line for line in said if "error" in line)
    assert error.endswith(f"Likewise: {ns.name}/llm, {ns.name}/rerank.")


def test_only_what_cannot_be_shown_changes_the_exit_status(ns, api, raydrift):
    assert raydrift("status", status=0).stderr == "No managed service found.\n"
    raydrift("status", "absent", status=3)
    api.on("GET .*/rayservices", status(403))
    raydrift("status", status=4)
