"""Workers leave a cluster that is answering requests."""

import pytest

from tests.lab.node.ray import PATIENCE
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

TWO, FOUR = (2, 0, 4), (4, 0, 4)


def test_four_workers_become_the_two_that_are_busy(llm, install):
    llm.ns.set_counts(llm.cluster(), FOUR)
    llm.wait_for_workers(4)
    llm.scale_model(2)  # now, so that the busy ones need not be the oldest

    def two_are_busy():
        return len(busy := llm.busy_workers()) == 2 and busy == llm.ready_workers() and busy

    busy = wait_until(two_are_busy, "two replicas of the model", **PATIENCE)
    idle = set(llm.pods()) - busy
    with llm.traffic() as requests:
        llm.ns.desire(gpu=TWO)
        release = install(llm.ns)
        (removing,) = release.next_run().lines("removing")
        llm.wait_for_workers(2)
        assert release.next_run().summary["in_sync"] == 1
    assert (set(removing["pods"]), set(llm.pods()), requests.lost) == (idle, busy, [])
    assert llm.ns.named_for_deletion(llm.cluster()) == []
    assert release.metrics().by("status", "workers") == {"running": 2, "ready": 2, "pending": 0}
