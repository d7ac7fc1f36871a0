import pytest

from tests.lab.control_plane import control_plane
from tests.lab.crds import load_crds
from tests.lab.kuberay import crd_folder, operator
from tests.lab.process import free_port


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
    # It would call Ray's dashboard by its cluster address; this ends such calls on loopback.
    nowhere = f"http://127.0.0.1:{free_port()}"
    with operator(plane, tmp_path, f"--watch-namespace={ns.name},{spare.name}", HTTP_PROXY=nowhere):
        yield
