import os
import time
from types import SimpleNamespace

import pytest

from reconciler.kube import credentials


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """These tests connect from this process, which must not use the user's cluster or proxy."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBECONFIG", "KUBERNETES_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def kubeconfig(plane, tmp_path):
    return lambda **config: plane.write_kubeconfig(tmp_path / "config", **config)


@pytest.fixture
def clock(monkeypatch):
    """The time by which logins are renewed. It moves only when a test moves `now`."""
    clock = SimpleNamespace(now=time.time(), time=lambda: clock.now)
    monkeypatch.setattr(credentials, "time", clock)
    return clock
