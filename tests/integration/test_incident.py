"""`scale`, `pause` and `resume`, and what runs make of them."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.lab.command import timeout
from tests.lab.namespace import cluster_spec, worker_group
from tests.lab.proxy import after, hang, lose_reply, status

OVERRIDE = "raydrift.io/override"
USUAL = {"live": {"gpu": (2, 1, 4)}, "desired": {"gpu": (2, 1, 4)}}


def annotations(ns, name="llm"):
    return ns.get("RayService", name)["metadata"].get("annotations", {})


def let_time_pass(ns):
    stored = json.loads(annotations(ns)[OVERRIDE])
    for entry in stored.values():
        entry["until"] = datetime.now(UTC).replace(microsecond=0).isoformat()
    ns.annotate("llm", OVERRIDE, json.dumps(stored))


def test_a_scale_applies_at_once_shows_everywhere_survives_a_roll_and_ends(ns, raydrift, metrics):
    service = ns.managed(live={"gpu": (2, 1, 4)}, desired={"gpu": (2, None, None)})
    result = raydrift("scale", "llm", "gpu=6", "--for", "2h", "--reason", 'INC-1 "ü"', status=0)
    assert ns.counts() == (6, 1, 6)
    assert '"gpu" has replicas 6, minReplicas 1, maxReplicas 6' in result.stdout
    assert result.stderr == ""
    assert "from override at revision" in ns.events("DriftCorrected")[0]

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
    for text in (" ".join(raydrift("diff", status=0).stdout.split()), *ns.events("Overridden")):
        assert f'group "gpu" at 6 until {until:%FT%TZ} by {caller} ("INC-1 "ü"")' in text
    assert len(ns.events("Overridden")) == 1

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


def test_scale_leaves_other_groups_to_the_next_run(ns, raydrift):
    ns.managed(
        live={"gpu": (2, 1, 4), "cpu": (5, 0, 5)}, desired={"gpu": (2, 1, 4), "cpu": (1, 0, 5)}
    )
    raydrift("scale", "llm", "gpu=9", "--for", "1h", status=0)
    assert ns.counts() == (9, 1, 9)
    assert ns.counts(group="cpu") == (5, 0, 5)
    raydrift("run", "--max-workers", 4, status=0)
    assert ns.counts() == (9, 1, 9)
    assert ns.counts(group="cpu") == (1, 0, 5)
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
    assert pause["reason"] == "a migration"
    assert pause["podsLost"] == 0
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
    ended, going_on, _no_run = raydrift(*advice.split(), status=0).stdout.splitlines()
    assert ended == f'{ns.name}/llm: ended the pause {term} ("a migration").'
    assert going_on.endswith("goes on.")
    raydrift("run", status=0)
    assert ns.counts() == (5, 1, 5)
    assert 'ended the override of group "gpu" at 5' in raydrift("resume", "llm", status=0).stdout
    assert annotations(ns) == {}
    assert len(ns.events("Paused")) == 1
    assert len(ns.events("Resumed")) == 2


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
    assert annotations(ns) == {}
    assert ns.counts() == (2, 1, 4)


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
    assert "That is left to a run" in result.stdout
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
    assert [message.endswith('Reason: "over".') for message in ns.events("Resumed")] == [True] * 2
    assert annotations(ns, "b") == {OVERRIDE: "mangled"}
    raydrift("resume", "--all", "--only=override", status=0)
    assert paused() == [(False, "a")]


def test_resuming_all_ends_pauses_and_lists_the_overrides_that_stay(ns, raydrift):
    ns.managed(**USUAL)
    raydrift("scale", "llm", "gpu=3", "--for", "1h", status=0)
    override = annotations(ns)
    raydrift("pause", "--all", "--for", "1h", status=0)
    ended, staying, _no_run = raydrift("resume", "--all", status=0).stdout.splitlines()
    assert "ended the pause" in ended
    assert staying.startswith(f'{ns.name}/llm: the override of group "gpu" at 3')
    assert annotations(ns) == override
    assert "ended the override" in raydrift("resume", "--all", "--only=override", status=0).stdout
    assert annotations(ns) == {}


def owed(ns):
    return ns.get("RayCluster", "llm-active")["metadata"]["annotations"].get("raydrift.io/owed")


@pytest.fixture
def left_out(ns):
    """The spec manages only `cpu`."""
    ns.managed(live={"gpu": (2, 1, 4), "cpu": (1, 1, 4)}, desired={"cpu": (1, 1, 4)})


def test_the_counts_and_what_is_owed_change_in_one_patch(ns, api, raydrift, left_out):
    raydrift("scale", "llm", "gpu=6", "--for", "1h", status=0)
    record = json.loads(owed(ns))
    assert record.pop("until") == json.loads(annotations(ns)[OVERRIDE])["gpu"]["until"]
    assert record == {
        "group": "gpu",
        "before": {"replicas": 2, "maxReplicas": 4},
        "written": {"replicas": 6, "maxReplicas": 6},
    }
    raydrift("run", status=0)
    let_time_pass(ns)
    ns.set_counts("llm-active", (3, None, None), position=1)
    raydrift("run", status=0)
    assert ns.counts() == (2, 1, 4)
    assert owed(ns) is None
    assert len(api.seen("PATCH .*/rayclusters/")) == 2

    ns.set_counts("llm-active", (5, 1, 6))
    ns.desire(cpu=(2, 1, 4))
    assert "remove 0 pods" in raydrift("diff", status=1).stdout
    raydrift("run", status=0)
    assert ns.counts() == (5, 1, 6)


def test_a_size_that_the_spec_took_over_is_owed_no_more(ns, raydrift, left_out):
    raydrift("scale", "llm", "gpu=6", "--for", "1h", status=0)
    ns.desire(gpu=(6, 1, 6), cpu=(1, 1, 4))
    let_time_pass(ns)
    assert raydrift("run", status=0).summary["in_sync"] == 1
    assert owed(ns) is None
    ns.desire(cpu=(1, 1, 4))
    raydrift("run", status=0)
    assert ns.counts() == (6, 1, 6)


def test_the_old_count_returns_after_the_service_is_replaced(ns, raydrift, left_out):
    service = ns.get("RayService", "llm")
    raydrift("scale", "llm", "gpu=6", "--for", "1h", status=0)
    del service["metadata"]["resourceVersion"]
    ns.plane.kubectl("replace", "-f", "-", stdin=json.dumps(service))
    raydrift("diff", status=1)
    raydrift("run", status=0)
    assert ns.counts() == (2, 1, 4)


def test_a_resume_between_the_two_writes_of_a_scale_ends_it(ns, api, raydrift, direct, left_out):
    api.on("PATCH .*/rayclusters/", after(lambda: direct("resume", "llm", status=0)), times=1)
    raydrift("scale", "llm", "gpu=6", "--for", "1h")
    assert ns.counts() == (2, 1, 4)
    assert owed(ns) is None
    assert annotations(ns) == {}


@pytest.mark.parametrize("ends", ["by resume", "by itself"])
def test_an_override_of_format_2_is_kept_and_ended(ns, raydrift, left_out, ends):
    ns.set_counts("llm-active", (6, 1, 6))
    before = {"llm-active": {"replicas": 2, "maxReplicas": 4}}
    entry = {"until": "2999-01-01T00:00:00Z", "replicas": 6, "before": before}
    ns.annotate("llm", OVERRIDE, json.dumps({"gpu": entry}))
    raydrift("diff", status=0)
    let_time_pass(ns) if ends == "by itself" else raydrift("resume", "llm", status=0)
    raydrift("run", status=0)
    assert ns.counts() == (2, 1, 4)
    raydrift("resume", "llm", status=0)
    raydrift("run", status=0)
    assert annotations(ns) == {}
    assert owed(ns) is None


@pytest.fixture
def six_workers(ns):
    ns.managed(live={"gpu": (6, 1, 6)}, desired={"gpu": (2, 1, 6)})
    for number in range(6):
        ns.worker(f"worker-{number}", "pending")


def test_a_scale_stops_a_shrink_that_is_on_its_way(ns, api, raydrift, direct, six_workers):
    keep = after(lambda: direct("scale", "llm", "gpu=6", "--for", "1h", status=0))
    api.on("PATCH .*/rayclusters/", keep, times=1)
    raydrift("run", status=0)
    assert ns.counts() == (6, 1, 6)
    assert ns.named_for_deletion() == []


@pytest.mark.parametrize("lands", ["rayservices", "rayclusters"])
def test_a_scale_that_comes_too_late_says_so(ns, api, raydrift, direct, six_workers, lands):
    names = [{"op": "add", "path": "/spec/workerGroupSpecs/0/replicas", "value": 2}]
    shrink = after(lambda: ns.patch("RayCluster", "llm-active", names))
    api.on(f"PATCH .*/{lands}/", shrink, times=1)
    said = raydrift("scale", "llm", "gpu=6", "--for", "1h", status=0).stdout
    assert '4 workers of group "gpu" were lost' in said
    assert ns.counts() == (6, 1, 6)


def test_scale_counts_an_earlier_override_that_a_pause_holds_towards_the_limit(ns, raydrift):
    ns.managed(live={"gpu": (1, 1, 1), "cpu": (1, 1, 1)}, desired={"gpu": (1, 1, 1)})
    raydrift("pause", "llm", "--for", "1h", status=0)
    raydrift("scale", "llm", "gpu=12", "--for", "2h", "--max-workers=16", status=5)
    refused = raydrift("scale", "llm", "cpu=12", "--for", "2h", "--max-workers=16", status=3)
    assert "would allow 24 worker pods" in refused.message("failed")


def test_a_second_scale_says_whose_it_replaces_and_a_new_count_is_not_hidden(ns, raydrift):
    ns.managed(**USUAL)
    raydrift("scale", "llm", "gpu=3", "--for", "1h", "--reason", "INC-1", status=0)
    for flags, verb in ((["--dry-run"], "would replace"), ([], "replaces")):
        said = raydrift("scale", "llm", "gpu=4", "--for", "1h", *flags, status=0).stdout
        (line,) = (each for each in said.splitlines() if f"this {verb}" in each)
        assert 'group "gpu" at 3' in line
        assert line.endswith('by admin ("INC-1").')
    ns.desire(gpu=(8, 1, 8))
    assert '"gpu" replicas 8, which is held back by its override' in " ".join(
        raydrift("diff").stdout.split()
    )


@pytest.mark.parametrize("command", [("scale", "llm", "gpu=3"), ("pause", "llm")])
@pytest.mark.parametrize("fault", [hang, status(504)], ids=["hangs", "504"])
def test_a_write_with_no_answer_says_that_it_may_be_stored(ns, api, raydrift, command, fault):
    ns.managed(**USUAL)
    api.on("PATCH .*/rayservices/", fault)
    result = raydrift(*command, "--for", "1h", timeout(5), status=4)
    assert "may have been stored" in result.message("failed")


def test_a_scale_whose_reply_is_lost_does_not_replace_itself(ns, api, raydrift):
    ns.managed(**USUAL)
    api.on("PATCH .*/rayservices/", lose_reply, times=1)
    assert "replaces" not in raydrift("scale", "llm", "gpu=3", "--for", "1h", status=0).stdout


def test_a_resume_whose_reply_is_lost_says_and_records_what_it_ended(ns, api, raydrift):
    ns.managed(annotations={"raydrift.io/paused-until": "2999-01-01T00:00:00Z"})
    api.on("PATCH .*/rayservices/", lose_reply, times=1)
    assert "ended the pause" in raydrift("resume", "llm", status=0).stdout
    assert len(ns.events("Resumed")) == 1


def test_pausing_all_never_shortens_a_pause(ns, raydrift):
    ns.managed("long")
    ns.managed("other")
    raydrift("pause", "long", "--for", "8h", "--reason", "migration", status=0)
    before = annotations(ns, "long")
    said = raydrift("pause", "--all", "--for", "30m", status=0).stdout
    assert f"{ns.name}/long keeps its longer pause" in said
    assert annotations(ns, "long") == before
    assert len(annotations(ns, "other")) == 2
    assert '("migration")' in raydrift("pause", "long", "--for", "30m", status=0).stdout
    assert annotations(ns, "long") != before


def test_times_are_the_api_servers(ns, api, raydrift):
    """As on a machine whose clock is an hour slow."""

    def an_hour_later(exchange):
        code, headers, body = exchange.upstream()
        date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
        exchange.answer(code, headers | {"Date": date}, body)

    ns.managed(**USUAL)
    api.on("", an_hour_later)
    raydrift("scale", "llm", "gpu=3", "--for", "30m", status=0)
    raydrift("pause", "llm", "--for", "30m", status=0)
    stored = annotations(ns)
    for end in (stored["raydrift.io/paused-until"], json.loads(stored[OVERRIDE])["gpu"]["until"]):
        assert round((datetime.fromisoformat(end) - datetime.now(UTC)) / timedelta(minutes=10)) == 9
    soon = (datetime.now(UTC) + timedelta(minutes=30)).isoformat()
    ns.annotate("llm", "raydrift.io/paused-until", soon)
    assert raydrift("diff", "-o", "json").json["services"][0]["pause"] is None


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
    assert any(message.endswith(ending) for message in ns.events("DriftCorrected"))


def test_scale_has_no_flag_that_looks_like_a_preview(offline):
    assert "--observe" in offline("scale", "a", "b=0", "--for", "1h", "--observe", status=2).stderr
