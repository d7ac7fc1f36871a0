"""What `wait` says of a real Ray's refusal, and of a real scheduler's."""

import pytest

from tests.lab.command import finish, until_it_says
from tests.lab.node.ray import NONE, ONE

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

SAME_NAME = {"name": "model", "import_path": "model:app", "route_prefix": "/again"}


def test_wait_gives_the_reasons_of_ray_and_of_the_scheduler(llm, direct):
    def ask_for_spare(counts):
        llm.ns.desire(gpu=ONE, spare=counts)
        llm.ns.set_counts(llm.cluster(), counts, position=1)

    wait = "wait", f"{llm.ns.name}/llm", "--timeout"
    llm.ns.desire(gpu=ONE)
    try:
        llm.scale_model(1, SAME_NAME)
        with llm.no_room_for_new_pods():
            ask_for_spare(ONE)
            waiting = direct.start(*wait, 420)
            until_it_says(waiting, "Unschedulable: 0/1 nodes are available")
            ask_for_spare(NONE)
            llm.wait_for_workers(1)
        refused = direct(*wait, 10, status=5).stdout
        assert "KubeRay reports: FailedToUpdateServeApplications" in refused
        assert "multiple configs for application" in refused
    finally:
        llm.scale_model(1)
    assert finish(waiting).status == 0
