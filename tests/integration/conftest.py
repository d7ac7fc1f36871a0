import pytest

from tests.lab.control_plane import path_of
from tests.lab.helm import Helm


@pytest.fixture
def publish(plane, ns, tmp_path):
    """Applies a release's policy, and returns the arguments of its CronJob or its hook."""
    applied = []

    def apply(values, release="fleet", namespace=ns.name):
        manifests = Helm("helm4", tmp_path).render(values, release, namespace)
        every = (
            each
            for kind in ("ConfigMap", "Role", "RoleBinding")
            for each in manifests.get(kind, ())
        )
        for manifest in (each for each in every if "policy" in each["metadata"]["name"]):
            plane.apply(manifest)
            applied.append(manifest)
        jobs = [cron["spec"]["jobTemplate"] for cron in manifests.get("CronJob", ())]
        job = (jobs or manifests["Job"])[0]
        return job["spec"]["template"]["spec"]["containers"][0]["args"]

    yield apply
    for each in applied:
        meta = each["metadata"]
        path = path_of(each["apiVersion"], each["kind"], meta["namespace"], meta["name"])
        plane.request("DELETE", path)
