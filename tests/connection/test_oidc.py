"""Renewing an OIDC login leaves the kubeconfig fit for kubectl."""

import os
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.base.errors import RaydriftError
from tests.lab.command import RAYDRIFT
from tests.lab.identity import connect, kubectl_whoami, whoami
from tests.lab.oidc import EXPIRED, oidc_issuer
from tests.lab.process import clean_environment
from tests.lab.tools import tool


@pytest.fixture(autouse=True)
def _kubectl_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(tool("kubectl").parent), prepend=os.pathsep)


@pytest.fixture
def issuer(plane, ns):
    """It hands out a service account's token: a real JWT that the API server accepts."""
    with oidc_issuer(plane.authority, ns.account("person", {"configmaps": ["get"]})) as running:
        yield running


@pytest.fixture
def expired(plane, issuer, kubeconfig):
    def write(changes=None):
        config = {
            "client-id": "cli",
            "idp-issuer-url": f"https://{issuer.address}/realm",
            "idp-certificate-authority": str(plane.authority.certificate),
            "id-token": EXPIRED,
            "refresh-token": issuer.refresh_token,
        }
        config = {key: value for key, value in (config | (changes or {})).items() if value}
        return kubeconfig(user={"auth-provider": {"name": "oidc", "config": config}})

    return write


@pytest.mark.parametrize("secret", [None, "s3cret: &more"])
def test_kubectl_can_use_the_refresh_token_that_was_saved(issuer, expired, secret):
    issuer.secret = secret
    file = expired({"client-secret": secret})
    ours = whoami(connect(file))
    assert whoami(connect(file)) == ours
    assert issuer.refreshes == 1
    file.write_text(file.read_text().replace(issuer.id_token, EXPIRED))
    assert kubectl_whoami(file) == ours
    assert issuer.refreshes == 2


def test_commands_that_start_together_spend_one_token(issuer, expired):
    with ThreadPoolExecutor() as pool:
        list(pool.map(connect, [expired()] * 4))
    assert issuer.refreshes == 1


def test_no_token_is_spent_beside_a_lock_that_kubectl_left(issuer, expired, tmp_path):
    file = expired({"id-token": None})
    (tmp_path / "config.lock").touch()
    with pytest.raises(RaydriftError, match=r"could not be saved.*config\.lock"):
        connect(file)
    assert issuer.refreshes == 0
    assert (tmp_path / "config.lock").exists()


def test_without_kubectl_an_expired_login_says_what_to_do(expired, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RaydriftError, match="kubectl did not renew it"):
        connect(expired())


def test_no_token_is_spent_if_the_kubeconfig_cannot_be_written(issuer, expired):
    pipe, feed = os.pipe()  # as with --kubeconfig <(...), which not even root can save to
    os.write(feed, expired().read_bytes())
    os.close(feed)
    with pytest.raises(RaydriftError, match="could not be saved"):
        connect(f"/dev/fd/{pipe}")
    os.close(pipe)
    assert issuer.refreshes == 0


def test_no_token_is_spent_if_the_disk_is_full(issuer, expired, tmp_path):
    file = expired()
    before = file.read_bytes()
    done = subprocess.run(
        [RAYDRIFT, "diff", "--kubeconfig", file],
        env=clean_environment(tmp_path, PYTHONDONTWRITEBYTECODE="1"),  # it would be cut short
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 9,) * 2),
        capture_output=True,
        check=False,
    )
    assert done.returncode == 4
    assert b"could not be saved" in done.stderr
    assert file.read_bytes() == before
    assert issuer.refreshes == 0


@pytest.mark.parametrize(
    "changes",
    [{"idp-certificate-authority": None}, {"refresh-token": "hunter2"}, {"refresh-token": None}],
    ids=["an issuer that is not trusted", "a wrong refresh token", "none"],
)
def test_a_failed_renewal_changes_nothing(issuer, expired, changes):
    file = expired(changes)
    before = file.read_bytes()
    with pytest.raises(RaydriftError, match="kubectl did not renew it") as failure:
        connect(file)
    assert "hunter2" not in str(failure.value)
    assert file.read_bytes() == before
    assert issuer.refreshes == 0
