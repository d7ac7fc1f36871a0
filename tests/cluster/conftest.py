"""The servers of every test here are those of the real node. `make test-cluster` runs them."""

import os
import secrets
from pathlib import Path

import pytest

from tests.lab import kuberay
from tests.lab.admission import inject_a_proxy
from tests.lab.containers import DEBIAN_BASE
from tests.lab.control_plane import control_plane
from tests.lab.crds import load_crds
from tests.lab.monitoring import pushgateway
from tests.lab.namespace import Namespace
from tests.lab.node import daemons, network, sandbox
from tests.lab.node.drain import DRAIN_OPTIONS
from tests.lab.node.ray import Serving
from tests.lab.node.release import Release


@pytest.hookimpl(trylast=True)  # after pytest-randomly has shuffled
def pytest_collection_modifyitems(items):
    """Runs two files as written, since another order would start more Ray workers."""
    for file in ("test_graceful.py", "test_long_replies.py"):
        places = [place for place, item in enumerate(items) if item.path.name == file]
        as_written = sorted((items[place] for place in places), key=lambda item: item.location[1])
        for place, item in zip(places, as_written, strict=True):
            items[place] = item


@pytest.fixture(scope="session")
def plane():
    assert sandbox.FOLDER_VARIABLE in os.environ, "These tests need `make test-cluster`."
    folder = Path(os.environ[sandbox.FOLDER_VARIABLE])
    network.create()
    with (
        control_plane(folder, load_crds(kuberay.crd_folder()), network.NODE_ADDRESS) as running,
        daemons.cluster(running),
        kuberay.operator(running, folder),
    ):
        yield running
        inside, outward = network.packets_from_pods()
        assert outward == 0, f"A pod tried to leave the node ({inside} packets stayed inside)."


@pytest.fixture(scope="module")
def second_node(plane):
    """Workers prefer it while it is there. Heads keep to the first."""
    with daemons.node(plane, network.SECOND_NODE):
        yield network.SECOND_NODE
        plane.kubectl("drain", network.SECOND_NODE, "--disable-eviction", *DRAIN_OPTIONS)
    plane.kubectl("delete", "node", network.SECOND_NODE)


@pytest.fixture(scope="session")
def gateway(plane):
    with pushgateway(plane.folder, address=network.NODE_ADDRESS) as running:
        yield running


@pytest.fixture(scope="session")
def shared_service(plane):
    """Its pods have a proxy in front of Ray's container. Those of other services have none."""
    ns = Namespace(plane, "serving")
    inject_a_proxy(ns, DEBIAN_BASE)
    return Serving(ns)


@pytest.fixture
def llm(shared_service):
    """Ray takes long to start, so stories share it. Each finds one worker that serves."""
    shared_service.reset()
    return shared_service


@pytest.fixture
def install(gateway, tmp_path):
    """Installs the chart beside a service, with only its image and Pushgateway set."""
    releases = []

    def install_in(ns, pushes=True, **values):
        releases.append(Release(ns, f"drift-{secrets.token_hex(2)}", pushes and gateway, tmp_path))
        releases[-1].apply(**values)
        return releases[-1]

    yield install_in
    for release in releases:
        release.uninstall()
