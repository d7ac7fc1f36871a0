"""`adopt` with several names, `--all` and `--output-dir`."""

import shlex

import pytest
import yaml

from tests.lab.namespace import ENABLED
from tests.lab.unmanaged import LIVE, unmanaged


def run_script(ns, script):
    for command in script.strip("{}\n").split(" &&\n"):
        ns.plane.kubectl(*shlex.split(command)[1:])


def names_in(stream):
    return [manifest["metadata"]["name"] for manifest in yaml.safe_load_all(stream)]


def test_all_passes_over_whatever_has_counts_or_has_opted_out(ns, raydrift, api):
    ns.managed("managed")
    unmanaged(ns, "plain")
    unmanaged(ns, "by-hand", own={"gpu": (1, 1, 4)})
    unmanaged(ns, "labelled", labels=ENABLED)
    unmanaged(ns, "out", labels={"raydrift.io/enabled": "false"})
    unmanaged(ns, "own", source="rayservice")
    unmanaged(ns, "headless", own={}, live={})
    for name, configmap in (("ready", "ready-workers"), ("hashed", "hashed-workers-2g4k5m6t7b")):
        unmanaged(ns, name)
        ns.configmap(configmap, "the user's own", labelled=False)
    versions = ns.versions()

    result = raydrift("adopt", "--all", status=0)
    assert names_in(result.stdout) == ["by-hand-workers", "labelled-workers", "plain-workers"]
    notes = dict(
        line.removeprefix(f"{ns.name}/").split(": ", 1)
        for line in result.stderr.splitlines()
        if line.startswith(ns.name)
    )
    assert '("gpu" replicas 1, not 3)' in notes.pop("by-hand")
    assert set(notes) == {"out", "own", "headless", "ready", "hashed"}
    assert all(note.startswith("Passed over, because") for note in notes.values())
    assert "3 services to adopt, 1 managed already." in result.stderr
    raydrift("validate", "--strict", "-", stdin=result.stdout, status=0)
    assert ns.versions() == versions
    assert api.requests
    assert not [request for request in api.requests if "/pods" in request.path]


def test_a_like_name_is_no_spec_and_a_renamed_one_is_not_in_use(ns, raydrift):
    ns.managed("translate-en-de")
    unmanaged(ns, "translate-de-en", labels=ENABLED)
    unmanaged(ns, "hashed", labels=ENABLED)
    ns.configmap("hashed-workers-2g4k5m6t7b", "the user's own")
    result = raydrift("adopt", "--all", status=0)
    assert names_in(result.stdout) == ["translate-de-en-workers"]
    assert "1 service to adopt, 1 managed already." in result.stderr
    assert "hashed: Passed over, because its ConfigMap is missing" in result.stderr


def test_one_bad_service_does_not_stop_the_others(ns, raydrift):
    unmanaged(ns, "good")
    unmanaged(ns, "typo", mode="obsrve")
    unmanaged(ns, "a", configmap="shared")
    unmanaged(ns, "b", live={"gpu": (2, 1, 4)}, configmap="shared")
    result = raydrift("adopt", "good", "typo", "a", "b", "absent", status=3)
    assert names_in(result.stdout) == ["good-workers"]
    assert "label rayservice good -n" in result.stderr
    for problem in ("obsrve", "share ConfigMap shared", "no RayService absent"):
        assert problem in result.stderr.splitlines()[-1]


def test_a_folder_gets_a_file_for_each_and_loses_none(ns, new_namespace, raydrift, tmp_path):
    other, folder = new_namespace(), tmp_path / "my fleet"
    unmanaged(ns, "llm", source="rayservice")
    unmanaged(other, "llm")
    command = ("adopt", "llm", "-n", ns.name, "-n", other.name, "--output-dir", "my fleet")
    first = raydrift(*command, "--context", "lab", status=0).stdout
    assert first.startswith("{\nkubectl apply -f 'my fleet' --context=lab &&\n")
    mine, others = (folder / f"{each.name}.llm-workers.yaml" for each in (ns, other))
    assert set(folder.iterdir()) == {mine, others}

    adopted = mine.read_text()
    mine.write_text(f"# reviewed\n{adopted}")
    others.unlink()
    assert mine.name in raydrift(*command, status=2).stderr
    assert mine.read_text() == f"# reviewed\n{adopted}"
    assert not others.exists()

    mine.write_text(adopted)
    (folder / "unrelated.yaml").write_text("kind: [kubectl would refuse this")
    run_script(ns, raydrift(*command[:-1], folder, status=0).stdout)
    assert raydrift("run", "-n", ns.name, "-n", other.name, status=0).summary["in_sync"] == 2
    assert "raydrift.io/source" not in ns.get("RayService", "llm")["metadata"].get(
        "annotations", {}
    )


def test_a_variable_does_not_widen_a_name_to_every_namespace(ns, new_namespace, raydrift):
    unmanaged(ns, "twin")
    unmanaged(new_namespace(), "twin")
    assert len(names_in(raydrift("adopt", "twin", RAYDRIFT_ALL_NAMESPACES=1).stdout)) == 1
    assert len(names_in(raydrift("adopt", "twin", "-A").stdout)) == 2


@pytest.mark.parametrize("arguments", [[], ["llm", "--all"], ["--all", "--output-dir", ""]])
def test_wrong_usage(offline, arguments):
    assert not offline("adopt", *arguments, status=2).stdout


def test_a_configmap_that_another_service_uses_is_not_replaced(ns, raydrift):
    ns.managed("prod", live={"gpu": (8, 1, 8)}, desired={"gpu": (8, 1, 8)})
    unmanaged(ns, "canary", configmap="prod-workers")
    result = raydrift("adopt", "canary", status=3)
    assert result.stdout == ""
    assert f"{ns.name}/prod share ConfigMap" in result.stderr


def test_with_the_service_as_the_source_an_edit_of_it_alone_is_applied(ns, raydrift):
    unmanaged(ns, "plain")
    unmanaged(ns, "by-hand", own={"gpu": (1, 1, 4)})
    ns.managed("moving", live=LIVE, desired=LIVE)
    result = raydrift("adopt", "plain", "by-hand", "moving", "--source=rayservice", status=3)
    assert 'RayCluster by-hand-active, which has \\"gpu\\" replicas 3, not 1' in result.stderr
    assert "ConfigMap moving-workers will no longer count" in result.stderr
    run_script(ns, result.stdout)
    summary = raydrift("run", status=0).summary
    assert summary["services"] == 2
    assert summary["in_sync"] == 2
    assert [each["metadata"]["name"] for each in ns.all("ConfigMap")] == ["moving-workers"]
    for name in ("plain", "moving"):
        ns.set_counts(name, (4, 1, 4), kind="RayService")
    raydrift("run", status=0)
    assert ns.counts("plain-active") == ns.counts("moving-active") == (4, 1, 4)
    raydrift("adopt", "plain", "--source=rayservice", "--output-dir=out", status=2)
