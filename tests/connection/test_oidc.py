"""Renewing an OIDC login leaves the kubeconfig fit for kubectl."""

import json
import os
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from reconciler.errors import RaydriftError
from tests.lab.command import RAYDRIFT
from tests.lab.identity import connect, kubectl_whoami, whoami
from tests.lab.oidc import EXPIRED, oidc_issuer
from tests.lab.process import clean_environment

BY_HAND = """\
# Zoë's clusters
current-context: lab
contexts: [{{name: lab, context: {{cluster: lab, user: lab}}}}]
clusters:
- name: lab
  cluster: {{server: "{server}", certificate-authority: {ca}}}
extensions: [{{name: odd, extension: {{octal: 010, word: no, large: 1e+06}}}}]
users:
- name: other
  user: {{token: first-refresh-token}}
- name: lab
  user:
    auth-provider:
      name: oidc
      config:
        client-id: cli  # a public client
        idp-issuer-url: https://{issuer}/realm/
        idp-certificate-authority: {ca}
        {tokens}
"""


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


@pytest.fixture
def by_hand(plane, issuer, tmp_path):
    def write(tokens):
        places = {"server": plane.url, "ca": plane.authority.certificate, "issuer": issuer.address}
        (tmp_path / "real").write_text(BY_HAND.format(tokens=tokens, **places))
        (tmp_path / "link").symlink_to("real")
        return tmp_path / "link"

    return write


@pytest.mark.parametrize("secret", [None, "s3cret: &more"])
def test_kubectl_can_use_the_refresh_token_that_was_saved(issuer, expired, secret):
    issuer.secret = secret
    file = expired({"client-secret": secret})
    ours = whoami(connect(file))
    assert (whoami(connect(file)), issuer.refreshes) == (ours, 1)
    assert json.loads(file.read_text())["current-context"] == "lab"  # still JSON
    file.write_text(file.read_text().replace(issuer.id_token, EXPIRED))
    assert (kubectl_whoami(file), issuer.refreshes) == (ours, 2)


@pytest.mark.parametrize(
    "id_token",
    ["", "id-token:", f"id-token: >-\n          {EXPIRED * 99}"],
    ids=["absent", "empty", "long"],
)
def test_only_the_tokens_change_in_the_file(issuer, by_hand, id_token):
    file = by_hand(f"{id_token}\n        refresh-token: first-refresh-token  # last")
    file.chmod(0o640)
    before = file.read_text()
    connect(file)
    after = file.read_text()
    assert after.startswith(before[: before.rindex("ca.crt")])
    assert after.endswith(f'refresh-token: "{issuer.refresh_token}"  # last\n')
    config = yaml.safe_load(after)["users"][1]["user"]["auth-provider"]["config"]
    assert config["id-token"] == issuer.id_token
    assert (file.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o640)
    assert list(file.parent.glob("*.lock")) == []


def test_no_token_is_spent_if_saving_would_change_something_else(issuer, by_hand):
    file = by_hand("refresh-token: &shared first-refresh-token\n        copy: *shared")
    with pytest.raises(RaydriftError, match="cannot be saved"):
        connect(file)
    assert issuer.refreshes == 0


def test_commands_that_start_together_spend_one_token(issuer, expired):
    with ThreadPoolExecutor() as pool:
        list(pool.map(connect, [expired()] * 4))
    assert issuer.refreshes == 1


def test_a_lock_left_by_kubectl_does_not_lose_the_token(issuer, expired, tmp_path):
    file = expired({"id-token": None})
    (tmp_path / "config.lock").touch()
    connect(file)
    assert issuer.refresh_token in file.read_text()
    assert (tmp_path / "config.lock").exists()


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
    assert (done.returncode, b"could not be saved" in done.stderr) == (4, True)
    assert (file.read_bytes(), issuer.refreshes) == (before, 0)


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({"idp-certificate-authority": None}, "OIDC issuer at .* is not trusted"),
        ({"idp-issuer-url": "http://127.0.0.1:1"}, "must be https"),
        ({"refresh-token": "hunter2"}, "answered HTTP 400.*log in again"),
        ({"refresh-token": None}, "no valid id-token"),
    ],
)
def test_a_failed_renewal_says_why_and_changes_nothing(issuer, expired, changes, sentence):
    file = expired(changes)
    before = file.read_bytes()
    with pytest.raises(RaydriftError, match=sentence) as failure:
        connect(file)
    assert "hunter2" not in str(failure.value)
    assert (file.read_bytes(), issuer.refreshes) == (before, 0)
