"""What a cluster records of an override, and gives back at its end."""

import json

import pytest

from tests.lab.incidents import OVERRIDE, annotations, let_time_pass
from tests.lab.proxy import after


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
