"""The figures of docs/replace.md: make test-cluster ARGS="-s tests/cluster/drain_figures.py"."""

import statistics
import time

import pytest

from tests.lab.node.drain import ONLY_WORKERS, draining
from tests.lab.node.ray import ONE, PATIENCE
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(4500)]

ROUNDS = 10


def drain_the_replicas_node(llm):
    """The seconds that `kubectl drain` took, and the requests until Serve is whole again."""
    ((old, pod),) = llm.pods().items()
    with llm.traffic() as requests:
        wait_until(lambda: len(requests.answers) > 8, "the first answers", **PATIENCE)
        began = time.monotonic()
        with draining(llm.ns.plane, pod["spec"]["nodeName"], ONLY_WORKERS) as drain:
            drain.wait_for_its_evictions()
            wait_until(drain.has_ended, "the drain to end", seconds=600)
            seconds = time.monotonic() - began
            wait_until(lambda: old not in requests.answers[-8:], "new answers", **PATIENCE)
    llm.wait_for_workers(1)
    assert llm.counts() == ONE
    print(f"kubectl drain took {seconds:.0f} s")
    return seconds, requests


def test_the_node_of_the_only_replica_is_drained(second_node, llm, install):
    """The worker goes back and forth between the nodes. The CronJob keeps to its own schedule."""
    llm.ns.desire(gpu=ONE)
    install(llm.ns).next_run()
    times, tallies = zip(*(drain_the_replicas_node(llm) for _ in range(ROUNDS)), strict=True)
    lost = [len(each.lost) for each in tallies]
    print(
        f"\nLost in each round {lost}: {sum(lost)} of "
        f"{sum(lost) + sum(len(each.answers) for each in tallies)} requests; "
        f"at most {max(each.longest_silence for each in tallies):.1f} s with no answer; the drain "
        f"took {min(times):.0f} to {max(times):.0f} s, median {statistics.median(times):.0f} s"
    )
