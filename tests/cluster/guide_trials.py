"""Guides too slow for CI: make test-cluster ARGS="-s tests/cluster/guide_trials.py"."""

import pytest

from tests.lab.full_pool import frequent_runs, make_the_change_that_rolls, on_a_full_pool
from tests.lab.process import wait_until
from tests.lab.recipes import following

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1800)]


def test_a_stuck_roll_is_freed_with_no_lost_request(plane, direct, tmp_path):
    with (
        on_a_full_pool(plane, "stuck-roll", tmp_path) as llm,
        following(llm.ns, tmp_path) as follow,
        frequent_runs(direct, llm.ns),
        llm.traffic() as requests,
    ):

        def is_stuck():
            (shown,) = direct("status", f"{llm.ns.name}/llm", "-o", "json").json["services"]
            return shown["health"] == "stuck" and "docs/guides/roll.md" in shown["healthMessage"]

        old_cluster = llm.cluster()
        make_the_change_that_rolls(llm)
        plane.kubectl("apply", "-f", llm.ns.file)
        wait_until(is_stuck, "the roll to be stuck", seconds=180, every=3)

        way_out = follow("A stuck roll")
        way_out.write("half.yaml", f"target_capacity: 50\n{llm.ns.serve_config}")
        way_out.step()
        edits = follow("Three edits")
        edits.step()
        assert llm.cluster() != old_cluster

        edits.undo_the_edit()
        edits.again()
        llm.wait_for_replicas(2)
    assert requests.lost == []


def test_a_service_goes_to_zero_and_comes_back(plane, direct, tmp_path):
    with (
        on_a_full_pool(plane, "to-zero", tmp_path) as llm,
        following(llm.ns, tmp_path) as follow,
        frequent_runs(direct, llm.ns),
    ):
        before = llm.identity()
        guide = follow("Scale to zero and back")
        guide.step()
        assert llm.pods() == {}

        guide.undo_the_edit()
        guide.again()
        llm.wait_for_replicas(2)
        llm.wait_until_serving()
        assert llm.identity() == before
