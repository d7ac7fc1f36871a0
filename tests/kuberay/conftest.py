import pytest

from tests.lab.control_plane import control_plane
from tests.lab.crds import load_crds
from tests.lab.kuberay import crd_folder, operator_without_ray


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """With the operator's own CRDs."""
    with control_plane(tmp_path_factory.mktemp("plane"), load_crds(crd_folder())) as running:
        yield running


@pytest.fixture
def spare(new_namespace):
    return new_namespace()


@pytest.fixture
def running_operator(plane, ns, spare, tmp_path):
    with operator_without_ray(plane, tmp_path, f"--watch-namespace={ns.name},{spare.name}"):
        yield
