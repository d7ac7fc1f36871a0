"""What users stored for a release is read by every later one. Add to these; never change them."""

import base64
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from reconciler.model.counts import Counts
from reconciler.model.patched import Patched
from reconciler.model.policy import Installation
from reconciler.model.release import Release
from reconciler.model.replacement import Replacement
from reconciler.model.temporary import Override, Owed, Term
from reconciler.spec.annotations import read_settings
from reconciler.spec.configmap import read_configmap
from reconciler.spec.installation import cronjob_of, read_installation
from reconciler.spec.owed import read_owed, read_replacements
from reconciler.spec.patched import read_patched, write_patched
from reconciler.spec.release import read_release
from reconciler.spec.writer import group_entry

FORMAT_1 = """\
---
workerGroupSpecs:  # größer
  - &gpu {groupName: größe, replicas: "2", min_replicas: +1, MaxReplicas: 1e+06, numOfHosts: 2.0}
  - <<: *gpu
    groupName: no
    replicas: <no value>
    template: {spec: {containers: []}}
...
"""
SAVED = {
    encoding: FORMAT_1.replace("\n", "\r\n").encode(encoding)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-32-le")
} | {"a stray byte in a comment": b"# caf\xe9\n" + FORMAT_1.encode()}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_spec_of_format_1(data):
    spec = read_configmap("cm", {}, {"workers.yaml": base64.b64encode(data).decode()})
    rest = {"minReplicas": 1, "maxReplicas": 1_000_000, "numOfHosts": 2}
    assert [group_entry(group) for group in spec.groups] == [
        {"groupName": "größe", "replicas": 2, **rest},
        {"groupName": "no", **rest},
    ]


def test_the_annotations_of_format_1():
    annotations = {
        "raydrift.io/configmap": "counts",
        "raydrift.io/source": "rayservice",
        "raydrift.io/mode": "observe",
        "raydrift.io/paused-until": "2030-01-31T19:00:00+01:00",
    }
    read = read_settings("llm", annotations, {"raydrift.io/enabled": "true"})
    assert read.configmap == "counts"
    assert read.source == "rayservice"
    assert read.mode == "observe"
    assert read.paused_until == datetime(2030, 1, 31, 18, tzinfo=UTC)
    assert read.errors == ()


def test_an_override_and_a_pause_note_of_format_2():
    annotations = {
        "raydrift.io/paused-until": "2030-01-31T19:00:00+01:00",
        "notes.raydrift.io/pause": '{"until":"2030-01-31T18:00:00Z","by":"ana","reason":"größer",'
        '"since":"2030-01-31T18:00:00Z"}',
        "raydrift.io/override": """{
            "gpu": {"until": "2030-01-31T18:00:00Z", "by": "ana", "reason": "größer", "replicas": 6,
                    "before": {"llm-a": {"replicas": 2, "maxReplicas": 4}}, "earlier": [8]},
            "no": {"until": "2030-01-31T19:00:00+01:00", "replicas": 0}}""",
    }
    read = read_settings("llm", annotations, {})
    term = Term(datetime(2030, 1, 31, 18, tzinfo=UTC), "ana", "größer")
    assert read.pause_note == replace(term, since=term.until)
    assert read.errors == ()
    assert read.overrides == (
        Override("gpu", 6, term, {"llm-a": {"replicas": 2, "maxReplicas": 4}}, (8,)),
        Override("no", 0, Term(term.until)),
    )


def test_an_override_and_what_it_owes_of_format_3():
    until = datetime(2030, 1, 31, 18, tzinfo=UTC)
    entry = '{"gpu":{"until":"2030-01-31T18:00:00Z","by":"ana","replicas":6,"before":{}}}'
    read = read_settings("llm", {"raydrift.io/override": entry}, {})
    assert read.overrides == (Override("gpu", 6, Term(until, "ana"), recorded=True),)
    owed = (
        '{"group":"gpu","until":"2030-01-31T18:00:00Z","before":{"replicas":2,"maxReplicas":4},'
        '"written":{"replicas":6,"maxReplicas":6}}\n'
        '{"group":"größe","until":"2030-01-31T18:00:00Z","before":{},"written":{}}'
    )
    assert read_owed(owed) == {
        "gpu": Owed(until, {"replicas": 2, "maxReplicas": 4}, {"replicas": 6, "maxReplicas": 6}),
        "größe": Owed(until, {}, {}),
    }


def test_a_published_policy_of_format_3():
    published = """{"installation": "ops.drift", "selector": "team in (a,b)", "cronJob": false,
        "namespaces": ["serving"], "services": ["serving/llm"], "observe": true,
        "scaleDown": "idle-first", "maxScaleDown": 2, "maxShrinks": 3, "maxWorkers": 16}"""
    settings = {"observe": True, "scale_down": "idle-first"}
    settings |= {"max_scale_down": 2, "max_shrinks": 3, "max_workers": 16}
    assert read_installation(published, "serving") == (
        "serving",
        Installation("ops.drift", "team in (a,b)", False, settings, ("serving/llm",)),
    )


@pytest.mark.parametrize(
    ("configmap", "cronjob"),
    [
        ("raydrift-policy.ops.drift-raydrift", ("ops", "drift-raydrift")),
        ("raydrift-policy.ops.v1.2-raydrift", ("ops", "v1.2-raydrift")),
        ("raydrift-policy.ops", None),
        ("raydrift-policy.ops./../secrets", None),
        ("a-raydrift-policy.ops.drift", None),
    ],
)
def test_the_name_of_a_policy_of_format_3_gives_its_cronjob(configmap, cronjob):
    assert cronjob_of(configmap) == cronjob


def test_a_replacement_beside_an_override():
    text = (
        '{"group":"gpu","until":"2030-01-31T18:00:00Z","before":{"replicas":2},'
        '"written":{"replicas":6}}\n'
        '{"group":"gpu","replacing":["a","b"],"until":"2030-01-31T19:00:00Z","maxSurge":2,'
        '"added":{"replicas":1},"written":{"replicas":7}}'
    )
    until = datetime(2030, 1, 31, 19, tzinfo=UTC)
    stored = Replacement(frozenset("ab"), until, 2, {"replicas": 1}, {"replicas": 7})
    assert read_replacements(text) == {"gpu": stored}
    assert read_owed(text)["gpu"].before == {"replicas": 2}


def test_an_evacuation_and_its_published_settings():
    line = (
        '{"group":"gpu","replacing":["a"],"until":"2030-01-31T19:00:00Z","maxSurge":1,'
        '"added":{},"written":{},"evacuates":true}'
    )
    (record,) = read_replacements(line).values()
    assert record.pods == {"a"}
    assert record.until < datetime.now(UTC)  # so that it begins no drain
    published = """{"installation": "ops.drift", "selector": "a", "cronJob": true,
        "namespaces": [], "evacuation": {"maxSurge": 2, "timeout": "1h30m"}}"""
    _, installation = read_installation(published, "serving")
    assert installation.settings == {}
    assert read_settings("llm", {"raydrift.io/evacuate": "false"}, {}).errors == ()


def test_the_last_patch_of_format_4():
    stored = (
        '{"counts":{"größe":{"replicas":2,"maxReplicas":4}},'
        '"undone":["2030-01-31T17:59:00Z","2030-01-31T18:00:00Z"],"by":"night-scaler"}'
    )
    last = datetime(2030, 1, 31, 18, tzinfo=UTC)
    counts = {"größe": {"replicas": 2, "maxReplicas": 4}}
    record = Patched(counts, (last - timedelta(minutes=1), last), "night-scaler")
    assert read_patched(stored) == record
    assert write_patched(record) == stored
    assert read_patched('{"counts":{"gpu":{"replicas":2}}}') == Patched({"gpu": {"replicas": 2}})


def test_the_release_that_a_hook_recorded():
    stored = read_release('{"generation":3,"counts":{"gpu":[4,2,8]}}')
    assert stored == Release(3, {"gpu": Counts(4, 2, 8)})
