"""The image mends drift as any user, with no home and nowhere to write."""

import base64
import secrets

import pytest

from tests.lab.node.release import result_of

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]

# Runs before raydrift in the same container, and fails unless the pod is as bare as it should be.
BARE = """
set -e
if getent passwd "$(id -u)"; then exit 90; fi
for folder in / /tmp /var/tmp /dev/shm; do if test -w $folder; then exit 91; fi; done
"""


@pytest.fixture
def run_as(llm, install):
    """Runs the CronJob's own pod, with a read-only /dev/shm beside its read-only root."""
    release = install(llm.ns, suspend=True)
    job = llm.ns.get("CronJob", f"{release.name}-raydrift")["spec"]["jobTemplate"]["spec"]

    def run(maximum, user, setup, secret=None):
        llm.ns.desire(gpu=(1, 1, maximum))
        name, spec = f"bare-{secrets.token_hex(2)}", job["template"]["spec"]
        (container,) = spec["containers"]
        container = container | {
            "command": ["sh", "-c", f'{BARE}{setup}; exec raydrift "$@"', "sh"],
            "securityContext": container["securityContext"] | user,
            "volumeMounts": [{"name": "files", "mountPath": "/dev/shm", "readOnly": True}],
        }
        llm.ns.plane.create(llm.ns.manifest("v1", "Secret", name, stringData=secret or {}))
        volumes = [{"name": "files", "secret": {"secretName": name}}]
        spec = spec | {"containers": [container], "volumes": volumes}
        llm.ns.plane.create(llm.ns.manifest("v1", "Pod", name, spec=spec))
        result = result_of(llm.ns, name)
        assert result.status == 0, result.stderr
        assert llm.counts() == (1, 1, maximum), result.stderr
        return release.metrics().value("live_replicas", field="maxReplicas")

    return run


OPENSHIFT = {"runAsUser": 1000680000, "runAsGroup": 0}


@pytest.mark.parametrize(
    ("user", "setup"),
    [
        ({}, "unset HOME"),
        (OPENSHIFT, "export HOME=/"),
        ({"runAsUser": 4242, "runAsGroup": 4343}, "export HOME=/root"),
    ],
    ids=["no home", "as on OpenShift", "a home that it may not enter"],
)
def test_it_patches_and_pushes_with_the_pods_credentials(run_as, user, setup):
    assert run_as(5, user, setup) == 5


def test_it_patches_and_pushes_with_keys_embedded_in_a_kubeconfig(plane, run_as, tmp_path):
    files = (plane.authority.certificate, *plane.authority.issue("carol", "system:masters"))
    authority, certificate, key = (base64.b64encode(file.read_bytes()).decode() for file in files)
    kubeconfig = plane.write_kubeconfig(
        tmp_path / "embedded",
        cluster={"certificate-authority-data": authority},
        user={"client-certificate-data": certificate, "client-key-data": key},
    )
    setup = "unset HOME KUBERNETES_SERVICE_HOST; export KUBECONFIG=/dev/shm/config"
    assert run_as(6, OPENSHIFT, setup, {"config": kubeconfig.read_text()}) == 6
