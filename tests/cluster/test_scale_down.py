"""Workers leave a cluster that is answering requests."""

import pytest

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

TWO, FOUR = (2, 0, 4), (4, 0, 4)


def test_four_workers_become_the_two_that_are_busy(llm, install):
    llm.ns.set_counts(llm.cluster(), FOUR)
    llm.wait_for_workers(4)
    llm.scale_model(2)  # now, so that the busy ones need not be the oldest
    busy = llm.wait_for_replicas(2)
    idle = set(llm.pods()) - busy
    with llm.traffic() as requests:
        llm.ns.desire(gpu=TWO)
        release = install(llm.ns, suspend=True)
        (removing,) = release.run_now().lines("removing")
        llm.wait_for_workers(2)
        assert release.run_now().summary["in_sync"] == 1
    assert (set(removing["pods"]), set(llm.pods()), requests.lost) == (idle, busy, [])
    assert llm.ns.named_for_deletion(llm.cluster()) == []
    assert release.metrics().by("status", "workers") == {"running": 2, "ready": 2, "pending": 0}
