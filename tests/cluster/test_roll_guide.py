"""The edits and commands of docs/guides/roll.md, under load. guide_trials.py has the stuck roll."""

import pytest

from tests.lab.full_pool import frequent_runs, make_the_change_that_rolls, on_a_full_pool
from tests.lab.recipes import following

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]


def test_three_edits_roll_a_full_pool_with_no_lost_request(plane, direct, tmp_path):
    with (
        on_a_full_pool(plane, "full-pool", tmp_path) as llm,
        following(llm.ns, tmp_path) as follow,
        frequent_runs(direct, llm.ns),
        llm.traffic() as requests,
    ):
        old_cluster, old_workers = llm.cluster(), set(llm.pods())
        guide = follow("Three edits")
        guide.step()
        assert set(llm.pods()) < old_workers

        make_the_change_that_rolls(llm)
        guide.again()
        assert llm.cluster() != old_cluster

        guide.undo_the_edit()
        guide.again()
        assert len(llm.wait_for_replicas(2)) == 2
    assert requests.lost == []
