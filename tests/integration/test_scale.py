"""`scale`: what it applies, what it leaves to a run, and what it refuses."""

import json
from datetime import UTC, datetime, timedelta

from tests.lab.incidents import OVERRIDE, USUAL, annotations, let_time_pass
from tests.lab.namespace import cluster_spec, worker_group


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


def test_scale_has_no_flag_that_looks_like_a_preview(offline):
    assert "--observe" in offline("scale", "a", "b=0", "--for", "1h", "--observe", status=2).stderr
