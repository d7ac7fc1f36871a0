import os
import secrets

import pytest
import urllib3
from hypothesis import HealthCheck, settings

from tests.lab.command import Command
from tests.lab.control_plane import control_plane, unless_missing
from tests.lab.crds import load_crds, schema_at
from tests.lab.kuberay import crd_folder
from tests.lab.monitoring import pushgateway
from tests.lab.namespace import Namespace
from tests.lab.proxy import proxy

CRDS = os.environ.get("KUBERAY_CRDS")

_patient = {"deadline": None, "suppress_health_check": list(HealthCheck), "database": None}
settings.register_profile("quick", max_examples=400, derandomize=True, **_patient)
settings.register_profile("long", max_examples=20_000, derandomize=False, **_patient)
settings.load_profile("quick")


@pytest.hookimpl(trylast=True)  # after -m, so that only a run that needs the operator fetches it
def pytest_collection_modifyitems(config, items):
    """A case about a field that the chosen CRDs do not have does not exist for them."""

    def applies(item):
        folder = crd_folder() if item.get_closest_marker("operator") else CRDS
        paths = [path for mark in item.iter_markers("needs_field") for path in mark.args]
        return not folder or all(schema_at(load_crds(folder), path) for path in paths)

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane"), load_crds(CRDS)) as running:
        yield running


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    with pushgateway(tmp_path_factory.mktemp("gateway")) as running:
        yield running


@pytest.fixture
def new_namespace(plane):
    made = []

    def make(labels=None):
        made.append(Namespace(plane, f"test-{secrets.token_hex(4)}", labels))
        return made[-1]

    yield make
    for namespace in made:  # so that tests across all namespaces see only their own services
        for service in namespace.all("RayService"):
            name = service["metadata"]["name"]
            with unless_missing():  # a deleted one is listed until KubeRay lifts its finalizer
                namespace.patch("RayService", name, {"metadata": {"labels": None}})


@pytest.fixture
def ns(new_namespace):
    return new_namespace()


@pytest.fixture
def offline(tmp_path):
    """The command with no credentials at all."""
    return Command(tmp_path, {})


@pytest.fixture
def api(plane):
    with proxy(plane.url, plane.http) as running:
        yield running


@pytest.fixture
def direct(plane, ns, gateway, tmp_path):
    """The command, aimed at the test's namespace and pushing under that name."""
    environment = {
        "KUBECONFIG": plane.write_kubeconfig(tmp_path / "direct", namespace=ns.name),
        "RAYDRIFT_PUSHGATEWAY": gateway.url,
        "RAYDRIFT_INSTALLATION": ns.name,
    }
    return Command(tmp_path, environment)


@pytest.fixture
def raydrift(request, plane, ns, direct, tmp_path):
    """As `direct`, but through the `api` proxy if the test asks for that."""
    if "api" not in request.fixturenames:
        return direct
    url = request.getfixturevalue("api").url
    kubeconfig = plane.write_kubeconfig(tmp_path / "proxied", url=url, namespace=ns.name)
    return Command(tmp_path, direct.environment | {"KUBECONFIG": kubeconfig})


@pytest.fixture
def idle_first(raydrift):
    """For tests in which running workers go, although there is no Ray to ask."""
    raydrift.environment["RAYDRIFT_SCALE_DOWN"] = "idle-first"


@pytest.fixture
def gateway_proxy(gateway):
    with proxy(gateway.url, urllib3.PoolManager(retries=False)) as running:
        yield running


@pytest.fixture
def metrics(gateway, ns):
    return lambda: gateway.metrics(ns.name)


@pytest.fixture
def as_account(plane, ns, tmp_path):
    """A kubeconfig for a service account with only the given permissions."""

    def make(permissions):
        name = f"account-{secrets.token_hex(2)}"
        user = {"token": ns.account(name, permissions)}
        return plane.write_kubeconfig(tmp_path / name, user=user, namespace=ns.name)

    return make
