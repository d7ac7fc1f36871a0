"""What the manual teaches for a node, on two real ones and under load."""

import pytest

from tests.lab.command import finish
from tests.lab.node.drain import draining, full
from tests.lab.node.network import NODE_NAME
from tests.lab.node.ray import ONE, PATIENCE
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]


def replace_the_workers_on(node, llm, raydrift):
    process = raydrift.start("replace", f"{llm.ns.name}/llm", "--node", node, "--timeout=420")
    wait_until(lambda: process.poll() is not None, "the replacement to end", seconds=480)
    result = finish(process)
    assert result.status == 0, result.stdout + result.stderr
    llm.wait_for_workers(1)


def test_a_node_whose_workers_were_replaced_is_drained_with_no_lost_request(
    second_node, plane, llm, direct
):
    llm.ns.desire(gpu=ONE)
    with full(plane, NODE_NAME):  # that one has the head, so the story needs the worker elsewhere
        replace_the_workers_on(NODE_NAME, llm, direct)
    assert llm.workers_on(second_node)

    with llm.traffic() as requests:
        plane.kubectl("cordon", second_node)
        replace_the_workers_on(second_node, llm, direct)
        with draining(plane, second_node) as drain:
            wait_until(drain.has_ended, "the drain to end", **PATIENCE)
        (new,) = llm.workers_on(NODE_NAME)
        wait_until(lambda: new in requests.answers, "the new worker to answer", **PATIENCE)
    assert requests.lost == []
    assert llm.counts() == ONE
