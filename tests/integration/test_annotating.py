"""`scale`, `pause` and `resume` beside other writers, lost replies and a wrong clock."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.lab.command import timeout
from tests.lab.incidents import OVERRIDE, USUAL, annotations
from tests.lab.proxy import after, hang, lose_reply, status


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
