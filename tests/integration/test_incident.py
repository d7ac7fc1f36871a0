"""`scale`, `pause` and `resume`, and what runs make of them."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.lab.namespace import cluster_spec, worker_group
from tests.lab.proxy import after, status

OVERRIDE = "raydrift.io/override"
USUAL = {"live": {"gpu": (2, 1, 4)}, "desired": {"gpu": (2, 1, 4)}}


def annotations(ns, name="llm"):
    return ns.get("RayService", name)["metadata"].get("annotations", {})


def let_time_pass(ns):
    stored = json.loads(annotations(ns)[OVERRIDE])
    for entry in stored.values():
        entry["until"] = datetime.now(UTC).replace(microsecond=0).isoformat()
    ns.annotate("llm", OVERRIDE, json.dumps(stored))


def events(ns, reason):
    return [event["message"] for event in ns.all("Event") if event["reason"] == reason]


def test_a_scale_applies_at_once_shows_everywhere_survives_a_roll_and_ends(ns, raydrift, metrics):
    service = ns.managed(live={"gpu": (2, 1, 4)}, desired={"gpu": (2, None, None)})
    result = raydrift("scale", "llm", "gpu=6", "--for", "2h", "--reason", 'INC-1 "ü"', status=0)
    assert ns.counts() == (6, 1, 6)
    assert '"gpu" has replicas 6, minReplicas 1, maxReplicas 6' in result.stdout
    assert {line["source"] for line in result.lines("changed")} == {"override"}

    (shown,) = raydrift("diff", "-o", "json", status=0).json["services"][0]["overrides"]
    until, caller = datetime.fromisoformat(shown.pop("until")), shown.pop("by")
    assert shown == {"group": "gpu", "replicas": 6, "reason": 'INC-1 "ü"', "podsLost": 4}
    assert abs(until - datetime.now(UTC) - timedelta(hours=2)) < timedelta(minutes=2)
    assert (
        caller
        == json.loads(ns.plane.kubectl("auth", "whoami", "-o", "json"))["status"]["userInfo"][
            "username"
        ]
    )
    for text in (" ".join(raydrift("diff", status=0).stdout.split()), *events(ns, "Overridden")):
        assert f'group "gpu" at 6 until {until:%FT%TZ} by {caller} ("INC-1 "ü"")' in text
    assert len(events(ns, "Overridden")) == 1

    ns.cluster("llm-pending", service, cluster_spec({"gpu": (2, 1, 4)}))
    ns.name_clusters("llm", active="llm-active", pending="llm-pending")
    version = ns.get("RayService", "llm")["metadata"]["resourceVersion"]
    raydrift("run", status=0)
    assert ns.counts("llm-pending") == (6, 1, 6)
    assert ns.get("RayService", "llm")["metadata"]["resourceVersion"] == version
    labels = {"set_by": caller, "reason": 'INC-1 "ü"'}
    assert metrics().value("override_until_timestamp_seconds", **labels) == until.timestamp()
    assert metrics().by("of", "pods_lost_at_expiry") == {"override": 8}

    let_time_pass(ns)
    raydrift("run", "--max-scale-down", 3, status=0)
    assert ns.counts() == ns.counts("llm-pending") == (3, 1, 4)
    raydrift("run", "--max-scale-down", 3, status=0)
    assert ns.counts() == ns.counts("llm-pending") == (2, 1, 4)
    assert metrics().find("override_until_timestamp_seconds") == []
    assert "not paused or overridden" in raydrift("resume", "llm", status=0).stdout
    assert annotations(ns) == {}


def test_scale_leaves_other_groups_to_the_cronjob_whose_limits_bind_only_itself(ns, raydrift):
    ns.managed(
        live={"gpu": (2, 1, 4), "cpu": (5, 0, 5)}, desired={"gpu": (2, 1, 4), "cpu": (1, 0, 5)}
    )
    raydrift("scale", "llm", "gpu=9", "--for", "1h", status=0)
    assert (ns.counts(), ns.counts(group="cpu")) == ((9, 1, 9), (5, 0, 5))
    raydrift("run", "--max-workers", 4, status=0)
    assert (ns.counts(), ns.counts(group="cpu")) == ((9, 1, 9), (1, 0, 5))
    ns.set_counts("llm-active", (2, 1, 4))  # as a roll would
    raydrift("run", "--max-workers", 4, "--fail-on", "worker-limit", status=5)


@pytest.mark.parametrize(
    "how", [[], ["--server-side", "--force-conflicts"]], ids=["client", "server"]
)
def test_applying_the_service_again_keeps_a_pause_and_an_override(ns, raydrift, how):
    service = ns.managed(**USUAL)
    meta = {"labels": service["metadata"]["labels"], "annotations": {"team": "a"}}
    manifest = json.dumps(ns.manifest("ray.io/v1", "RayService", "llm", meta, spec=service["spec"]))
    ns.plane.kubectl("apply", *how, "-f", "-", stdin=manifest)
    raydrift("scale", "llm", "gpu=3", "--for", "1h", status=0)
    raydrift("pause", "llm", "--for", "1h", status=0)
    ns.plane.kubectl("apply", *how, "-f", "-", stdin=manifest.replace('"a"', '"b"'))
    assert {OVERRIDE, "raydrift.io/paused-until"} <= set(annotations(ns))


def test_two_people_who_scale_at_once_both_keep_their_group(ns, api, raydrift, direct):
    groups = {"gpu": (2, 1, 4), "cpu": (2, 1, 4)}
    ns.managed(live=groups, desired=groups)
    meanwhile = after(lambda: direct("scale", "llm", "cpu=3", "--for", "1h", status=0))
    api.on("PATCH .*/rayservices/", meanwhile, times=1)
    raydrift("scale", "llm", "gpu=4", "--for", "2h", status=0)
    assert {g: e["replicas"] for g, e in json.loads(annotations(ns)[OVERRIDE]).items()} == {
        "cpu": 3,
        "gpu": 4,
    }


def test_a_pause_holds_a_scale_back_until_only_the_pause_is_ended(ns, raydrift, metrics):
    ns.managed(**USUAL)
    raydrift("pause", "llm", "--for", "1h", "--reason", "a\nmigration", status=0)
    pause = raydrift("diff", "-o", "json", status=0).json["services"][0]["pause"]
    assert (pause["reason"], pause["podsLost"]) == ("a migration", 0)
    term = f"until {pause['until']} by {pause['by']}"
    assert f"paused: {term}" in raydrift("diff", status=0).stdout
    ns.set_counts("llm-active", (4, 1, 4))
    raydrift("run", status=0)
    assert metrics().by("reason", "paused_until_timestamp_seconds") == {
        "a migration": datetime.fromisoformat(pause["until"]).timestamp()
    }
    assert metrics().by("of", "pods_lost_at_expiry") == {"pause": 2}

    held = raydrift("scale", "llm", "gpu=5", "--for", "1h", status=5).stdout
    assert ns.counts() == (4, 1, 4)
    advice = held.partition("To end it sooner, run `raydrift ")[2].partition("`")[0]
    assert advice in " ".join(raydrift("diff", status=1).stdout.split())
    ended, going_on = raydrift(*advice.split(), status=0).stdout.splitlines()
    assert ended == f'{ns.name}/llm: ended the pause {term} ("a migration").'
    assert going_on.endswith("goes on.")
    raydrift("run", status=0)
    assert ns.counts() == (5, 1, 5)
    assert 'ended the override of group "gpu" at 5' in raydrift("resume", "llm", status=0).stdout
    assert (annotations(ns), len(events(ns, "Paused")), len(events(ns, "Resumed"))) == ({}, 1, 2)


def test_a_scale_that_cannot_work_stores_nothing(ns, raydrift):
    ns.managed(**USUAL)
    versions = ns.versions()
    assert 'did you mean "gpu"?' in raydrift(
        "scale", "llm", "gpus=3", "--for", "1h", status=3
    ).message("failed")
    assert ns.versions() == versions
    ns.desire(gpu=(8, 1, 4))  # an override would hide this until its end, and then never end
    assert "replicas 8 is outside" in raydrift(
        "scale", "llm", "gpu=3", "--for", "1h", status=3
    ).message("failed")
    assert (annotations(ns), ns.counts()) == ({}, (2, 1, 4))


def test_a_scale_of_a_group_that_no_cluster_has_yet_is_not_done(ns, raydrift):
    ns.managed(**USUAL)
    groups = "/spec/rayClusterConfig/workerGroupSpecs/-"
    ns.patch(
        "RayService", "llm", [{"op": "add", "path": groups, "value": worker_group("b", (1, 1, 1))}]
    )
    assert 'has no group "b"' in raydrift("scale", "llm", "b=4", "--for", "1h", status=5).stdout


def test_who_may_not_patch_clusters_leaves_the_scale_to_the_next_run(ns, raydrift, as_account):
    ns.managed(**USUAL)
    read = dict.fromkeys(["rayclusters.ray.io", "configmaps"], ("list", "get"))
    caller = as_account({"rayservices.ray.io": ["list", "patch"], **read})
    result = raydrift("scale", "llm", "gpu=3", "--for", "1h", KUBECONFIG=caller, status=4)
    assert "The next run tries again" in result.stdout
    assert json.loads(annotations(ns)[OVERRIDE])["gpu"]["by"].startswith(
        f"system:serviceaccount:{ns.name}:"
    )
    raydrift("run", status=0)
    assert ns.counts() == (3, 1, 4)


def test_pause_and_resume_take_several_names_or_all(ns, new_namespace, api, raydrift):
    api.on("selfsubjectreviews", status(503))  # the caller's name is not worth failing for
    other = new_namespace()
    for namespace, name in ((ns, "a"), (ns, "b"), (other, "a")):
        namespace.managed(name)
    ns.managed("unmanaged", labels={})

    def paused():
        services = [
            (each, s["metadata"]["name"]) for each in (ns, other) for s in each.all("RayService")
        ]
        return [(each is ns, name) for each, name in services if annotations(each, name)]

    result = raydrift(
        "pause", "a", "b", "absent", "--for", "1h", RAYDRIFT_ALL_NAMESPACES=1, status=3
    )
    assert "absent" in result.message("failed")
    assert paused() == [(True, "a"), (True, "b")]
    assert raydrift("pause", "--all", "-A", "--for", "2h", status=0).stdout.count("replaces") == 2
    assert paused() == [(True, "a"), (True, "b"), (False, "a")]
    ns.annotate("b", OVERRIDE, "mangled")
    assert (
        raydrift(
            "resume", "--all", "--reason", "over", RAYDRIFT_ALL_NAMESPACES=1, status=0
        ).stdout.count("ended the pause")
        == 2
    )
    assert [message.endswith('Reason: "over".') for message in events(ns, "Resumed")] == [True] * 2
    assert paused() == [(False, "a")]


def test_a_change_names_the_writer_it_overrode_and_the_revision_of_its_source(ns, raydrift):
    ns.managed()
    ns.managed("own", annotations={"raydrift.io/source": "rayservice"})
    result = raydrift("run", status=0)
    revision = ns.get("ConfigMap", "llm-workers")["metadata"]["resourceVersion"]
    assert {(c["overrode"], c["source"], c["revision"]) for c in result.lines("changed")} == {
        ("kuberay-operator", "configmap/llm-workers", revision),
        ("kuberay-operator", "rayservice/own", "1"),
    }
    ending = f"(overrode kuberay-operator, from configmap/llm-workers at revision {revision})"
    assert any(message.endswith(ending) for message in events(ns, "DriftCorrected"))


def test_scale_has_no_flag_that_looks_like_a_preview(offline):
    assert "--observe" in offline("scale", "a", "b=0", "--for", "1h", "--observe", status=2).stderr
