"""`pause` and `resume`, and what runs make of them."""

from datetime import datetime

from tests.lab.incidents import OVERRIDE, USUAL, annotations
from tests.lab.proxy import status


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
