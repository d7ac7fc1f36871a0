import pytest

from tests.lab.control_plane import control_plane, controller_manager
from tests.lab.crds import load_crds
from tests.lab.recipes import following


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """One of their own, since recipes read and change every namespace."""
    with (
        control_plane(tmp_path_factory.mktemp("plane"), load_crds(None)) as running,
        controller_manager(running, "job"),
    ):
        yield running


@pytest.fixture(autouse=True)
def no_service_is_left(plane):
    """A recipe that adopts every service would otherwise find those of an earlier test."""
    yield
    plane.kubectl("delete", "rayservices", "--all", "-A", "--wait=false")


@pytest.fixture
def follow(ns, tmp_path):
    with following(ns, tmp_path) as start:
        yield start
