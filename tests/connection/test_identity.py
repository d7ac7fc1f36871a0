"""Whom the API server takes raydrift for."""

import json

import pytest
from kubernetes.config import incluster_config

from reconciler.base.errors import RaydriftError
from reconciler.kube import loader
from reconciler.kube.credentials import load_credentials
from reconciler.kube.transport import Transport
from tests.lab.identity import connect, get, kubectl_whoami, whoami
from tests.lab.proxy import status


def test_impersonation_gives_the_identity_that_kubectl_gets(plane, kubeconfig):
    user = {"token": plane.token, "as": "zoë", "as-uid": "7", "as-groups": ["a, b", "c"]}
    file = kubeconfig(user=user | {"as-user-extra": {"corp.test/why%": ["one", "two"]}})
    identity = whoami(connect(file))
    assert identity == kubectl_whoami(file)
    assert identity["username"] == "zoë"
    assert identity["groups"][:2] == ["a, b", "c"]


@pytest.mark.parametrize(
    "user", [{"as-groups": ["a"]}, {"as": "a\nb"}, {"as": "a", "as-groups": "b"}]
)
def test_impersonation_that_cannot_be_honoured_is_not_ignored(kubeconfig, user):
    with pytest.raises(RaydriftError, match="`as`"):
        connect(kubeconfig(user=user))


def test_empty_and_missing_files_in_kubeconfig_are_skipped(kubeconfig, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    search = f"{tmp_path}/empty::{tmp_path}/missing:{kubeconfig()}"
    monkeypatch.setenv("KUBECONFIG", search)
    ours = whoami(Transport(load_credentials(None, None)))
    assert ours == kubectl_whoami(kubeconfig(), KUBECONFIG=search)


def test_a_token_file_is_read_again(plane, ns, kubeconfig, tmp_path, clock):
    (tmp_path / "token").write_text(plane.token + "\n")
    transport = connect(kubeconfig(user={"tokenFile": "token"}))
    (tmp_path / "token").write_text(ns.account("next", {"configmaps": ["get"]}))
    assert whoami(transport)["username"] == "admin"
    clock.now += 120
    assert whoami(transport)["username"].endswith(":next")


def test_a_pod_follows_its_rotating_token(plane, ns, tmp_path, monkeypatch, clock):
    monkeypatch.setattr(loader, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", tmp_path / "token")
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", tmp_path / "ca.crt")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    with pytest.raises(RaydriftError, match="automountServiceAccountToken"):
        load_credentials(None, None)
    (tmp_path / "ca.crt").symlink_to(plane.authority.certificate)
    (tmp_path / "namespace").write_text(ns.name)
    (tmp_path / "token").write_text(plane.token)
    credentials = load_credentials(None, None)
    transport = Transport(credentials)
    (tmp_path / "token").write_text(ns.account("next", {"configmaps": ["get"]}))
    assert credentials.namespace == ns.name
    assert whoami(transport)["username"] == "admin"
    clock.now += 120
    assert whoami(transport)["username"].endswith(":next")


def test_the_gcp_provider_still_runs_its_command(plane, kubeconfig, tmp_path):
    credential = {"access_token": plane.token, "token_expiry": "2100-01-01T00:00:00Z"}
    (tmp_path / "answer").write_text(json.dumps({"credential": credential}))
    provider = {"name": "gcp", "config": {"cmd-path": "cat", "cmd-args": f"{tmp_path}/answer"}}
    assert whoami(connect(kubeconfig(user={"auth-provider": provider})))["username"] == "admin"


def test_a_gateway_in_front_gets_its_password_and_path_prefix(api, kubeconfig):
    api.on("GET", status(200))
    file = kubeconfig(url=f"{api.url}/k8s/c-1/", user={"username": "ops", "password": "p@ss"})
    get(connect(file), "/api?limit=1")
    (seen,) = api.requests
    assert seen.path == "/k8s/c-1/api?limit=1"
    assert seen.headers["Authorization"] == "Basic b3BzOnBAc3M="
