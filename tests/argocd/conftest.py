"""Argo CD beside the real operator, with no kubelet. `make test-argocd` runs these tests."""

import pytest

from tests.lab import kuberay
from tests.lab.argocd import servers
from tests.lab.argocd.application import run_from_the_manual
from tests.lab.argocd.repository import Repository
from tests.lab.control_plane import control_plane, controller_manager
from tests.lab.crds import load_crds


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    servers.bring_up_loopback()
    folder = tmp_path_factory.mktemp("plane")
    with control_plane(folder, load_crds(kuberay.crd_folder())) as running:
        servers.configure(running)
        run_from_the_manual(running, "--patch-file")
        yield running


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
