"""`raydrift replace` beside an API server with no Ray. tests/cluster has the stories."""

import pytest

from reconciler.spec.owed import OWED, read_replacements
from tests.lab.command import finish, timeout
from tests.lab.conditions import report_ready, workers_in_sync
from tests.lab.process import wait_until

TWO = (2, 0, 2)


@pytest.fixture
def llm(ns):
    ns.managed(live={"gpu": TWO, "cpu": (0, 0, 4)}, desired={"gpu": TWO, "cpu": (1, 0, 4)})
    report_ready(ns)
    ns.worker("busy-bbbbb")
    ns.worker("stuck-bbbbb", "pending")


def record(ns):
    annotations = ns.get("RayCluster", "llm-active")["metadata"]["annotations"]
    return read_replacements(annotations.get(OWED, ""))


def test_a_pod_that_holds_nothing_is_replaced_and_other_drift_is_left(ns, llm, raydrift):
    replacing = raydrift.start("replace", f"{ns.name}/llm", "stuck-bbbbb", "--timeout=100")
    wait_until(lambda: ns.named_for_deletion() == ["stuck-bbbbb"], "the pod to be named")
    ns.delete("Pod", "stuck-bbbbb")
    ns.worker("new-bbbbb")
    result = finish(replacing)
    assert result.status == 0
    assert f"{ns.name}/llm: replaced 1 worker." in result.stdout
    assert ns.counts() == TWO
    assert ns.counts(group="cpu") == (0, 0, 4)
    assert record(ns) == {}
    assert workers_in_sync(ns) is None


def test_what_is_left_at_the_timeout_stays_recorded_and_shows_everywhere(
    ns, llm, raydrift, metrics
):
    said = raydrift("replace", "llm", "busy-bbbbb", timeout(3), status=5).stdout
    assert "hold ray-unreachable" in said
    assert "Only a run ends the replacement" in said
    assert "No installation covers this service" in said
    assert record(ns)["gpu"].pods == {"busy-bbbbb"}
    assert ns.named_for_deletion() == []
    assert 'hold replacing: Group "gpu" replaces busy-bbbbb' in raydrift("diff", status=1).stdout
    assert "ray-unreachable,replacing" in raydrift("status", status=0).stdout
    raydrift("run", "--scale-down=any", status=0)
    assert metrics().value("hold", reason="replacing") == 1
    assert ns.counts() == TWO

    ns.delete("Pod", "busy-bbbbb")
    assert raydrift("run", status=0).summary["in_sync"] == 1
    assert record(ns) == {}


def test_a_request_that_cannot_begin_changes_nothing(ns, llm, raydrift):
    versions = ns.versions()
    raydrift("replace", "llm", status=2)
    for arguments, words in [
        (["llm", "llm-head"], 'has no worker pod "llm-head"'),
        (["llm", "busy-bbbbb", "--group=cpu"], "that --group and --node match"),
        (["llm", "--group=gpus"], 'did you mean "gpu"?'),
    ]:
        assert words in raydrift("replace", *arguments, status=3).message("failed")
    raydrift("replace", "absent", "--group=gpu", status=3)
    assert "nothing to replace" in raydrift("replace", "llm", "--node=far", status=0).stdout
    planned = raydrift("replace", "llm", "--group=gpu", "--dry-run", status=0).stdout
    assert "removes stuck-bbbbb" in planned
    assert "replaces busy-bbbbb" in planned
    assert ns.versions() == versions

    raydrift("pause", "llm", "--for=1h", status=0)
    assert "hold paused" in raydrift("replace", "llm", "--group=gpu", status=5).stdout
    assert record(ns) == {}
    assert ns.named_for_deletion() == []
