"""Argo CD beside the real operator, with no kubelet. `make test-argocd` runs these tests."""

import pytest

from tests.lab import kuberay
from tests.lab.argocd import servers
from tests.lab.argocd.repository import Repository
from tests.lab.control_plane import control_plane, controller_manager
from tests.lab.crds import load_crds
from tests.lab.process import clean_environment, run
from tests.lab.recipes import DOCS, blocks_in
from tests.lab.tools import ROOT, tool


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    servers.bring_up_loopback()
    folder = tmp_path_factory.mktemp("plane")
    with control_plane(folder, load_crds(kuberay.crd_folder())) as running:
        servers.configure(running)
        add_the_health_check(running)
        yield running


def add_the_health_check(plane):
    blocks = blocks_in((DOCS / "gitops.md").read_text())
    (command,) = (text for _, text in blocks if "argocd-cm" in text)
    environment = clean_environment(plane.folder, KUBECONFIG=str(plane.kubeconfig))
    environment["PATH"] = f"{tool('kubectl').parent}:{environment['PATH']}"
    run("sh", "-ec", command, cwd=ROOT, env=environment)


@pytest.fixture(scope="session")
def controllers(plane, tmp_path_factory):
    with (
        controller_manager(plane, "job", "garbagecollector", "serviceaccount"),
        kuberay.operator_without_ray(plane, plane.folder),
        servers.argocd(plane, tmp_path_factory.mktemp("argocd")),
    ):
        yield


@pytest.fixture
def repository(controllers, tmp_path):
    return Repository(tmp_path / "git")
