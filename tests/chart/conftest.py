import pytest

from tests.lab.helm import Helm


@pytest.fixture(params=["helm3", "helm4"])
def helm_version(request):
    return request.param


@pytest.fixture
def helm(helm_version, tmp_path):
    return Helm(helm_version, tmp_path)
