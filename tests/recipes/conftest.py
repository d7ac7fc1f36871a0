import pytest

from tests.lab.control_plane import control_plane, controller_manager
from tests.lab.crds import load_crds
from tests.lab.kubelet import run_pod
from tests.lab.recipes import Recipe
from tests.lab.tools import ROOT


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """One of their own, since recipes read and change every namespace."""
    with (
        control_plane(tmp_path_factory.mktemp("plane"), load_crds(None)) as running,
        controller_manager(running, "job"),
    ):
        yield running


@pytest.fixture
def follow(plane, new_namespace, ns, tmp_path):
    """`follow(title)` gives the recipe. The test must take all of its steps."""
    followed = []
    variables = {
        "KUBECONFIG": plane.write_kubeconfig(tmp_path / "kubeconfig"),
        "NS": ns.name,
        "CLONE": ROOT,
        "IMAGE": "registry.example.com/platform/raydrift",
    }

    def run_jobs():
        for pod in ns.all("Pod"):
            if (
                "job-name" in pod["metadata"].get("labels", {})
                and pod["status"]["phase"] == "Pending"
            ):
                run_pod(ns, pod, tmp_path)

    def start(title, **more):
        followed.append(Recipe(title, tmp_path, variables | more, run_jobs))
        return followed[-1]

    yield start
    plane.kubectl("delete", "rayservices", "--all", "-A", "--wait=false")
    assert [step for recipe in followed for step in recipe.steps_left] == []
