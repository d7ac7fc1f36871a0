"""The manual's figures on drains: make test-cluster ARGS="-s tests/cluster/drain_figures.py"."""

import statistics
import time

import pytest

from tests.lab.node.drain import ONLY_WORKERS, draining
from tests.lab.node.evicting import PATIENT, STREAM, protected_service, wait_until_spares_are_back
from tests.lab.node.ray import ONE
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(4500)]

ROUNDS = 10


def drain_the_replicas_node(llm):
    """The seconds that `kubectl drain` took."""
    (pod,) = llm.pods().values()
    began = time.monotonic()
    with draining(llm.ns.plane, pod["spec"]["nodeName"], ONLY_WORKERS) as drain:
        wait_until(drain.has_ended, "the drain to end", seconds=660)
        seconds = time.monotonic() - began
    wait_until_spares_are_back(llm, pods=1)
    llm.wait_until_serving()
    assert llm.counts() == ONE
    print(f"kubectl drain took {seconds:.0f} s")
    return seconds


@pytest.mark.parametrize(
    "template", [{}, {"edit_group": lambda group: None}], ids=["long-grace", "default-grace"]
)
def test_the_node_of_the_only_replica_is_drained(second_node, plane, install, template):
    """The worker goes back and forth between the nodes. The CronJob keeps to its own schedule."""
    with protected_service(plane, serve=(PATIENT, {}), **template) as llm:
        llm.ns.desire(gpu=ONE)
        install(llm.ns, pushes=False)
        with llm.traffic(STREAM) as streams, llm.traffic() as short:
            times = [drain_the_replicas_node(llm) for _ in range(ROUNDS)]
    for kind, tally in (("streams", streams), ("short requests", short)):
        print(f"Lost {len(tally.lost)} of {len(tally.lost) + len(tally.answers)} {kind}")
    print(
        f"At most {short.longest_silence:.1f} s with no answer; a drain took {min(times):.0f} to "
        f"{max(times):.0f} s, median {statistics.median(times):.0f} s"
    )
