"""The real Dockerfile, run as its own user with the chart's arguments and a pod's credentials."""

import os
import re
import shutil

import pytest

from reconciler import __version__
from tests.lab.containers import engine
from tests.lab.helm import CHART, Helm

pytestmark = [pytest.mark.image, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    built = engine(tmp_path_factory.mktemp("image"))
    try:
        built.build(os.environ.get("BASE_IMAGE"))
        yield built
    finally:
        built.remove()


def test_it_runs_as_a_numeric_user_that_is_not_root(image):
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", image.user())
    assert image.run([], ["--version"]).stdout == f"raydrift {__version__}\n"


def test_it_patches_and_pushes_with_in_cluster_credentials_and_compiles_nothing(
    image, plane, ns, gateway, tmp_path
):
    ns.managed()
    values = {"suspend": True, "pushgateway": {"url": gateway.url}}
    Helm("helm4", tmp_path, plane.kubeconfig)(
        "install", "raydrift", CHART, "-n", ns.name, values=values
    )
    pod = ns.get("CronJob", "raydrift")["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    account = tmp_path / "account"
    account.mkdir()
    (account / "token").write_text(plane.token_of(ns.name, pod["serviceAccountName"]))
    (account / "namespace").write_text(ns.name)
    shutil.copy(plane.authority.certificate, account / "ca.crt")
    options = [
        # /var/run links to /run, and buildah would follow that link out of the image.
        f"--volume={account}:/run/secrets/kubernetes.io/serviceaccount:ro",
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={plane.port}",
    ]

    done = image.run(options, pod["containers"][0]["args"])
    assert done.returncode == 0, done.stderr
    assert ns.counts() == (2, 2, 2)
    assert gateway.metrics(f"{ns.name}.raydrift").states() == {"llm": "patched"}

    verbose = image.run([*options, "--env=PYTHONVERBOSE=1"], ["diff"])
    policy = f"Policy: that of installation {ns.name}.raydrift."  # in the pod's own namespace
    assert verbose.stdout.splitlines() == [policy, "1 service: 1 in-sync."]
    loaded = re.findall(r"^# code object from '?(.*?)'?$", verbose.stderr, re.MULTILINE)
    assert len(loaded) > 100
    assert [file for file in loaded if not file.endswith(".pyc")] == []
