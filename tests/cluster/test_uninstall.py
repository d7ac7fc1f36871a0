"""Stories share a service, so a release's runs must end with it."""

import pytest

from tests.lab.node.release import Release
from tests.lab.process import wait_until

pytestmark = pytest.mark.cluster


def test_a_run_in_flight_ends_with_its_release(ns, gateway, tmp_path):
    release = Release(ns, "drift", gateway, tmp_path)
    release.apply(suspend=True)
    release.start_run()
    wait_until(lambda: ns.all("Pod"), "the run's Pod")
    release.uninstall()
    assert [ns.all(kind) for kind in ("CronJob", "Job", "Pod")] == [[], [], []]
