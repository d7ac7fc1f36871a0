"""The sandbox around the real node. Each test makes another inside the one that it runs in."""

import fcntl
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.process import run, wait_until
from tests.lab.tools import ROOT

pytestmark = pytest.mark.cluster


def sealed(script):
    code = "import sys; from tests.lab.node import sandbox as s; exit(s.run_sealed(sys.argv[1:]))"
    return [sys.executable, "-c", code, "sh", "-c", script]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda each: each.name)
def test_not_even_a_daemon_outlives_it(tmp_path, stop):
    lock = tmp_path / "lock"
    script = f"setsid -f flock {lock} sh -c 'echo $LAB_SANDBOX; sleep 600'; sleep 600"
    with subprocess.Popen(sealed(script), cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        folder = Path(process.stdout.readline().strip())
        assert is_locked(lock)
        assert folder.is_dir()
        process.send_signal(stop)
    wait_until(lambda: not is_locked(lock), "the daemon to end", seconds=10)
    if stop == signal.SIGKILL:  # nobody was left to remove it
        run("rm", "-r", folder)
    assert not folder.exists()


def is_locked(file):
    with file.open() as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_it_has_no_route_and_its_changes_stay_inside():
    script = "touch /etc/inside && test ! -w /proc/sys/vm/swappiness && cat /proc/net/dev"
    interfaces = run(*sealed(script), cwd=ROOT).stdout.splitlines()[2:]
    names = {line.split(":")[0].strip() for line in interfaces}
    assert names - {"sit0", "tunl0", "ip6tnl0"} == {"lo"}  # some kernels add idle tunnels
    assert not Path("/etc/inside").exists()


def test_without_root_it_says_why_in_one_sentence():
    code = "import os; from tests.lab.node import sandbox as s; os.seteuid(9); exit(s.obstacle())"
    done = run(sys.executable, "-c", code, cwd=ROOT, check=False)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "needs root" in done.stderr
