"""Reaching the API server, and the one sentence that says why not."""

import json
import socket
import ssl

import pytest

from reconciler.base.errors import RaydriftError
from tests.lab.command import Command, timeout
from tests.lab.control_plane import control_plane
from tests.lab.identity import connect
from tests.lab.logins import embedded, plugin
from tests.lab.pki import Authority

SECRET = "hunter2-secret-token"


@pytest.fixture
def run_with(plane, ns, raydrift, tmp_path):
    ns.managed()

    def run(status, *flags, **config):
        kubeconfig = plane.write_kubeconfig(tmp_path / "custom", namespace=ns.name, **config)
        result = raydrift("run", "--log-level=debug", *flags, KUBECONFIG=kubeconfig, status=status)
        assert ns.counts() == ((1, 1, 1) if status else (2, 2, 2))
        assert SECRET not in result.stderr
        assert plane.token not in result.stderr
        return result

    return run


def test_an_old_ca_is_accepted_although_strict_checks_reject_it(plane, run_with):
    strict = plane.authority.client_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with socket.create_connection(("127.0.0.1", plane.port)) as raw, pytest.raises(ssl.SSLError):
        strict.wrap_socket(raw, server_hostname="127.0.0.1")
    assert run_with(0).summary["patched"] == 1


def test_verification_is_off_only_if_the_kubeconfig_says_so(run_with, tmp_path):
    other = {"certificate-authority": str(Authority(tmp_path, "other").certificate)}
    assert "is not trusted" in run_with(4, cluster=other).message("failed")
    run_with(0, cluster={"insecure-skip-tls-verify": True})


def test_a_ca_file_may_have_comments_in_any_language(plane, run_with, tmp_path):
    (tmp_path / "ca").write_bytes(
        "# Főtanúsítvány\n".encode() + plane.authority.certificate.read_bytes()
    )
    run_with(0, cluster={"certificate-authority": "ca"})


def test_an_empty_ca_does_not_mean_the_systems(run_with, tmp_path):
    (tmp_path / "ca").touch()
    failure = run_with(4, cluster={"certificate-authority": "ca"}).message("failed")
    assert "its certificate-authority is not valid PEM" in failure


def test_a_certificate_in_a_file_may_have_its_key_embedded(plane, run_with):
    certificate, key = plane.authority.issue("alice", "system:masters")
    run_with(0, user={"client-certificate": str(certificate), "client-key-data": embedded(key)})


def test_the_servers_name_is_verified(plane, run_with):
    cluster = {
        "certificate-authority": str(plane.authority.certificate),
        "tls-server-name": "other",
    }
    assert "is not trusted" in run_with(4, cluster=cluster).message("failed")


@pytest.mark.parametrize(
    ("user", "sentence"),
    [
        ({"token": SECRET}, "does not accept the credentials; renew them"),
        ({"token": f"{SECRET}\nx"}, "characters that no token has"),
        (plugin(f"import sys; sys.exit({SECRET!r})"), "plugin failed; log in again"),
        ({"token": SECRET, "client-key": SECRET}, "a certificate or key file is missing"),
    ],
)
def test_bad_credentials_get_one_sentence_that_does_not_repeat_them(run_with, user, sentence):
    assert sentence in run_with(4, user=user).message("failed")


def test_a_plugin_that_hangs_is_bounded_by_the_timeout(run_with):
    waits_for_us = (
        "import os, time\nparent = os.getppid()\nwhile os.getppid() == parent: time.sleep(.1)"
    )
    assert "Time ran out" in run_with(4, timeout(3), user=plugin(waits_for_us)).message("failed")


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        (f"users: [{{token: {SECRET}\n", "broken YAML on line"),
        (f"{SECRET}\n", "it is incomplete"),
        ("", "has no current context"),
        ("contexts: []\n", "has no current context; choose one with --context"),
        (
            (
                "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n"
                f"users: [{{name: u, usr: {{token: {SECRET}}}}}]\n"
            ),
            'the cluster of context "c" is missing',
        ),
    ],
)
def test_a_broken_kubeconfig_is_not_quoted(tmp_path, text, sentence):
    (tmp_path / "config").write_text(text)
    with pytest.raises(RaydriftError, match=sentence) as failure:
        connect(tmp_path / "config")
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize("command", ["run", "diff", "adopt llm", "resume llm"])
def test_no_credentials_get_one_sentence(offline, command):
    assert offline(*command.split(), status=4).message("failed") == (
        "No Kubernetes credentials were found; pass --kubeconfig, set KUBECONFIG, "
        "or run in a pod with a service account."
    )


def test_missing_crds_get_one_sentence(tmp_path):
    with control_plane(tmp_path, crds=[]) as bare:
        result = Command(tmp_path, {"KUBECONFIG": bare.kubeconfig})("run", status=4)
    assert result.message("failed") == (
        "The Ray CRDs (ray.io/v1) are not installed; install KubeRay 1.0 or newer."
    )


def test_a_403_names_the_verb_and_resource(ns, raydrift, as_account):
    ns.managed()
    reader = {
        resource: ["get", "list"] for resource in ("rayservices.ray.io", "rayclusters.ray.io")
    }
    message = raydrift("run", KUBECONFIG=as_account(reader), status=4).message("failed")
    assert message.startswith(f"Not allowed to list configmaps in namespace {ns.name}; grant")
    reader["configmaps"] = ["get", "list"]
    message = raydrift("run", KUBECONFIG=as_account(reader), status=4).message("failed")
    assert f"Not allowed to patch rayclusters.ray.io in namespace {ns.name}" in message


def test_among_several_kubeconfigs_the_first_current_context_wins(
    ns, new_namespace, raydrift, tmp_path
):
    other = new_namespace()
    for each in (ns, other):
        each.managed()
    context = {
        "name": "other",
        "context": {"cluster": "lab", "user": "lab", "namespace": other.name},
    }
    (tmp_path / "second").write_text(
        json.dumps({"current-context": "other", "contexts": [context]})
    )
    both = f"{raydrift.environment['KUBECONFIG']}:{tmp_path / 'second'}"
    raydrift("run", KUBECONFIG=both, status=0)
    assert ns.counts() == (2, 2, 2)
    assert other.counts() == (1, 1, 1)
    raydrift("run", "--context", "other", KUBECONFIG=both, status=0)
    assert other.counts() == (2, 2, 2)
    assert 'no context "typo"' in raydrift("run", "--context=typo", status=4).message("failed")
