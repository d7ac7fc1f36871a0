"""The command needs no home, no user name and nowhere to write."""

import signal
import subprocess
import sys

import pytest

from tests.lab.logins import embedded, plugin, printing

# Mounts and other users take privileges, so the process is made to meet the same errors.
LOCKED_DOWN = """
import errno, os, pwd, sys

def refuse_writes(event, arguments):
    opens_path = event == "open" and not isinstance(arguments[0], int)
    writes = opens_path and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull
    if writes or event == "os.mkdir":
        raise OSError(errno.EROFS, "Read-only file system")

sys.addaudithook(refuse_writes)
pwd.getpwuid = {}.__getitem__
from reconciler.__main__ import main
main()
"""


AS_ON_MACOS = "import os; del os.memfd_create; from reconciler.__main__ import main; main()"
# At the moment when the key must be in a file.
KILLED = """
import os, signal, ssl
ssl.SSLContext.load_cert_chain = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
"""


def locked_down(*arguments, program=LOCKED_DOWN, **environment):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, cwd="/", capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("source", ["kubeconfig", "plugin"])
def test_a_certificate_works_with_no_home_and_nothing_writable(
    plane, ns, gateway, tmp_path, source
):
    ns.managed()
    certificate, key = plane.authority.issue("alice", "system:masters")
    user = {"client-certificate-data": embedded(certificate), "client-key-data": embedded(key)}
    if source == "plugin":
        pair = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
        user = plugin(printing(**pair))
    cluster = {"certificate-authority-data": embedded(plane.authority.certificate)}
    file = plane.write_kubeconfig(tmp_path / "c", user=user, cluster=cluster, namespace=ns.name)
    push = ("--pushgateway", gateway.url, "--installation", ns.name)
    done = locked_down("run", "--kubeconfig", file, *push)
    assert done.returncode == 0, done.stderr
    assert ns.counts() == (2, 2, 2), done.stderr


@pytest.mark.parametrize("home", ["none", "closed"])
def test_a_missing_or_closed_home_only_means_no_kubeconfig(tmp_path, home):
    (tmp_path / "closed").mkdir(mode=0)
    done = locked_down("diff", **({"HOME": str(tmp_path / home)} if home == "closed" else {}))
    (tmp_path / "closed").rmdir()
    assert "No Kubernetes credentials were found" in done.stderr


@pytest.mark.parametrize(
    ("program", "status"),
    [(AS_ON_MACOS, 0), (KILLED + AS_ON_MACOS, -signal.SIGKILL)],
    ids=["ended", "killed"],
)
def test_without_memory_files_as_on_macos_no_key_is_left_behind(
    plane, ns, tmp_path, program, status
):
    certificate, key = plane.authority.issue("alice", "system:masters")
    user = {"client-certificate-data": embedded(certificate), "client-key-data": embedded(key)}
    file = plane.write_kubeconfig(tmp_path / "c", user=user, namespace=ns.name)
    (temporary := tmp_path / "temporary").mkdir()
    untouched = temporary.stat().st_mtime_ns
    done = locked_down("diff", "--kubeconfig", file, program=program, TMPDIR=temporary)
    assert done.returncode == status, done.stderr
    assert list(temporary.iterdir()) == []
    assert temporary.stat().st_mtime_ns > untouched
