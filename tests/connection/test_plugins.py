"""Credential plugins: what they are told, when they run, and who sees their prompt."""

import json
import os
import pty
import subprocess
from datetime import UTC, datetime

import pytest

from reconciler.base.errors import RaydriftError
from tests.lab.command import RAYDRIFT
from tests.lab.identity import connect, get, kubectl_whoami, whoami
from tests.lab.logins import plugin, printing
from tests.lab.process import clean_environment


@pytest.fixture
def scripted(kubeconfig, tmp_path):
    """A plugin whose answer a test can change, and that counts its runs."""

    class Scripted:
        file = kubeconfig(user=plugin("open('runs', 'a').write('x'); exec(open('answer').read())"))

        def gives(self, until, **status):
            expiry = datetime.fromtimestamp(until, UTC).isoformat()
            (tmp_path / "answer").write_text(printing(expirationTimestamp=expiry, **status))

        def runs(self):
            return len((tmp_path / "runs").read_text())

    return Scripted()


def test_authenticate_runs_a_plugin_that_is_nearly_due_so_that_requests_do_not(
    plane, scripted, clock
):
    scripted.gives(clock.now + 100, token=plane.token)
    transport = connect(scripted.file)
    transport.authenticate()
    clock.now += 92
    whoami(transport)
    assert scripted.runs() == 1
    transport.authenticate()
    assert scripted.runs() == 2
    clock.now += 5
    whoami(transport)
    assert scripted.runs() == 2


def test_an_expired_token_is_reused_until_the_server_refuses_it(plane, scripted, clock):
    scripted.gives(clock.now - 1, token="refused")
    transport = connect(scripted.file)
    scripted.gives(clock.now - 1, token=plane.token)
    assert get(transport, "/api").status == 401
    assert [whoami(transport)["username"] for _ in range(3)] == ["admin"] * 3
    assert scripted.runs() == 2


def test_a_renewed_certificate_replaces_the_old_one(plane, scripted, clock):
    def gives(name):
        certificate, key = (file.read_text() for file in plane.authority.issue(name))
        scripted.gives(clock.now + 100, clientCertificateData=certificate, clientKeyData=key)

    gives("before")
    transport = connect(scripted.file)
    gives("after")
    assert whoami(transport)["username"] == "before"
    clock.now += 100
    assert whoami(transport)["username"] == "after"


def test_a_plugin_is_told_what_kubectl_tells_it(plane, kubeconfig, tmp_path):
    told = tmp_path / "told"
    code = "import os; open(os.environ['TOLD'], 'w').write(os.environ['KUBERNETES_EXEC_INFO']);"
    environment = [{"name": "TOLD", "value": str(told)}]
    user = plugin(code + printing(token=plane.token), provideClusterInfo=True, env=environment)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab"}}
    cluster = {"certificate-authority": str(plane.authority.certificate), "extensions": [extension]}
    file = kubeconfig(user=user, cluster=cluster)
    connect(file)
    ours = json.loads(told.read_text())
    told.unlink()
    kubectl_whoami(file)
    theirs = json.loads(told.read_text())
    assert theirs["spec"].pop("cluster").items() <= ours["spec"].pop("cluster").items()
    assert ours == theirs


@pytest.mark.parametrize("more", [{"token": ""}, {"token": "x"}, {"expirationTimestamp": None}])
def test_a_plugins_certificate_is_used_whatever_comes_with_it(plane, kubeconfig, more):
    certificate, key = (file.read_text() for file in plane.authority.issue("alice"))
    answer = printing(clientCertificateData=certificate, clientKeyData=key, **more)
    assert whoami(connect(kubeconfig(user=plugin(answer))))["username"] == "alice"


def test_a_token_outranks_a_plugin(plane, kubeconfig):
    user = plugin("raise SystemExit(1)") | {"token": plane.token}
    assert whoami(connect(kubeconfig(user=user)))["username"] == "admin"


def test_a_plugin_outranks_a_password(plane, kubeconfig):
    user = plugin(printing(token=plane.token)) | {"username": "ops", "password": "wrong"}
    assert whoami(connect(kubeconfig(user=user)))["username"] == "admin"


def test_the_prompt_reaches_the_terminal_when_stdout_is_piped(plane, ns, kubeconfig, tmp_path):
    ns.managed()
    asks = "import sys; print('PIN?', file=sys.stderr); assert input() == '1234';"
    file = kubeconfig(user=plugin(asks + printing(token=plane.token)), namespace=ns.name)
    person, terminal = pty.openpty()
    os.write(person, b"1234\n")
    streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.PIPE}
    command = [RAYDRIFT, "adopt", "llm", "--kubeconfig", file]
    done = subprocess.run(command, env=clean_environment(tmp_path), check=True, **streams)
    screen = os.read(person, 1 << 16)
    os.close(person)
    os.close(terminal)
    assert b"PIN?" in screen
    assert b"kind: ConfigMap" in done.stdout


@pytest.mark.parametrize(
    ("user", "sentence"),
    [
        (plugin("print('hunter2')"), "plugin failed"),
        (plugin(printing(token="hunter2") + "; raise SystemExit(1)"), "plugin failed"),
        (plugin(printing(token="hunter2"), apiVersion="another/v1"), "plugin failed"),
        (plugin(printing(token=None)), "plugin failed"),
        (plugin(printing(clientKeyData="hunter2")), "plugin failed"),
        (plugin(printing(clientCertificateData="x", clientKeyData="hunter2")), "is not valid"),
        (
            plugin("", command="no-such-plugin"),
            "plugin failed",
        ),
    ],
)
def test_a_failing_plugin_gets_one_sentence_without_its_output(kubeconfig, user, sentence):
    with pytest.raises(RaydriftError, match=sentence) as failure:
        whoami(connect(kubeconfig(user=user)))
    assert "hunter2" not in str(failure.value)
