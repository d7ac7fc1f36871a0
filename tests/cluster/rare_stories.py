"""Rarer stories of long replies: make test-cluster ARGS=tests/cluster/rare_stories.py."""

import re

import pytest

from tests.lab.command import finish
from tests.lab.node.evicting import (
    PATIENT,
    evict,
    losing_no_stream,
    protected_service,
    wait_until_gone,
    wait_until_spares_are_back,
)
from tests.lab.node.ray import ON_TWO_WORKERS_WITH_NO_PROXY, ONE, PATIENCE, TIMEOUT, protect
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

SPANNING = ON_TWO_WORKERS_WITH_NO_PROXY[0] | PATIENT, {}
HOOK_SECONDS = 240
TWO = (2, 2, 2)


def without_sigterm(group):
    """The kubelet sends none while a preStop hook runs."""
    protect(group)
    (ray,) = group["template"]["spec"]["containers"]
    ray["lifecycle"] = {"preStop": {"exec": {"command": ["sleep", str(HOOK_SECONDS)]}}}


@pytest.mark.parametrize(
    ("counts", "kind"),
    [
        (ONE, {"hosts": 2, "serve": SPANNING}),
        (TWO, {"serve": SPANNING}),
        (ONE, {"autoscaling": True, "autoscaler": "v1", "serve": (PATIENT, {})}),
    ],
    ids=["two-hosts", "spanning", "autoscaler-v1"],
)
def test_an_eviction_loses_no_request(second_node, plane, install, counts, kind):
    """Where the model has two workers, the evicted one is the one without its actor."""
    with protected_service(plane, counts, **kind) as llm:
        llm.ns.desire(gpu=(None, *counts[1:]) if "autoscaling" in kind else counts)
        install(llm.ns, pushes=False)
        old = set(llm.pods())
        with losing_no_stream(llm):
            evict(llm, min(old - llm.busy_workers() or old))
            wait_until_gone(llm, old)
            wait_until_spares_are_back(llm, pods=len(old))
        assert llm.counts() == counts


def test_a_run_drains_a_worker_whose_ray_got_no_sigterm(second_node, plane, install):
    with protected_service(plane, edit_group=without_sigterm, serve=(PATIENT, {})) as llm:
        llm.ns.desire(gpu=ONE)
        install(llm.ns, pushes=False)
        old = set(llm.pods())
        with losing_no_stream(llm):
            evict(llm, *old)
            wait_until(lambda: llm.busy_workers() - old, "the move", HOOK_SECONDS - 10, every=2)
            wait_until_gone(llm, old)
            wait_until_spares_are_back(llm, pods=1)
        assert llm.ns.events("WorkersDraining")


def test_replace_is_held_until_the_timeout_is_raised(plane, direct):
    with protected_service(plane, edit_group=lambda group: None) as llm:
        llm.ns.desire(gpu=ONE)
        (old,) = llm.pods()
        replace = ("replace", f"{llm.ns.name}/llm", old)
        with losing_no_stream(llm) as requests:
            wait_until(lambda: len(requests.answers) > 2, "the first replies", **PATIENCE)
            said = direct(*replace, "--timeout=30", status=5).stdout
            assert "hold workers-busy" in said
            assert set(llm.pods()) == {old}
            llm.set_timeout(int(re.search(rf"`{TIMEOUT}:\s+(\d+)`", said)[1]))
            process = direct.start(*replace, "--timeout=420")
            wait_until(lambda: process.poll() is not None, "the replacement to end", seconds=480)
        assert finish(process).status == 0
