"""Figures of docs/guides/scale-down.md: make test-cluster ARGS="-s tests/cluster/figures.py"."""

import pytest

from reconciler.model.desired import ScaleDown
from tests.lab.command import Command
from tests.lab.node.ray import PATIENCE
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(3600)]

ROUNDS = 10


def four_to_two(llm, raydrift, mode):
    """How many busy workers went, and the requests from before that until Serve is whole again."""
    llm.ns.set_counts(llm.cluster(), (4, 0, 4))
    llm.wait_for_workers(4)
    llm.scale_model(2)
    busy = llm.wait_for_replicas(2)
    llm.ns.desire(gpu=(2, 0, 4))
    with llm.traffic() as requests:
        wait_until(lambda: len(requests.answers) > 8, "the first answers", **PATIENCE)
        assert raydrift("run", f"--scale-down={mode}", status=0).summary["patched"] == 1
        llm.wait_for_workers(2)
        llm.wait_for_replicas(2)
        answered = len(requests.answers)
        wait_until(lambda: len(requests.answers) > answered + 8, "the last answers", **PATIENCE)
    return len(busy - set(llm.pods())), requests


@pytest.mark.parametrize("mode", ScaleDown)
def test_four_workers_become_two(llm, plane, tmp_path, mode):
    kubeconfig = plane.write_kubeconfig(tmp_path / "admin", namespace=llm.ns.name)
    raydrift = Command(tmp_path, {"KUBECONFIG": kubeconfig})
    taken, tallies = zip(*(four_to_two(llm, raydrift, mode) for _ in range(ROUNDS)), strict=True)
    lost = sum(len(each.lost) for each in tallies)
    print(
        f"\n{mode}: busy workers taken in each round {taken}; {lost} of "
        f"{lost + sum(len(each.answers) for each in tallies)} requests lost; "
        f"at most {max(each.longest_silence for each in tallies):.1f} s with no answer"
    )
    assert mode is ScaleDown.ANY or (sum(taken), lost) == (0, 0)
