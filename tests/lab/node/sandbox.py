"""Runs a command in namespaces of its own: no route out, no lasting change, no survivor."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.lab.process import run

FOLDER_VARIABLE = "LAB_SANDBOX"

_NEW_PID_NAMESPACE = 0x20000000  # CLONE_NEWPID
_OTHER_NAMESPACES = ("--net", "--mount", "--uts", "--ipc")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# The kubelet, containerd and the CNI plugins write here, whatever they are told.
_WRITTEN_FOLDERS = ("/etc", "/opt", "/usr/libexec", "/var/lib", "/var/log")
# The kubelet sets these unless it finds them set. They are the machine's, so it gets copies.
_KUBELET_SETTINGS = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}


def obstacle():
    """One sentence if this machine cannot run the node."""
    if sys.platform != "linux":
        return "The real node needs Linux."
    if os.geteuid() != 0:
        return "The real node needs root, to make namespaces: run `sudo make test-cluster`."
    for program in ("apt-get", "unshare", "nsenter", "setpriv"):
        if not shutil.which(program):
            return f"The real node needs {program}, as on Debian, and this machine has none."
    if run("unshare", *_OTHER_NAMESPACES, "--pid", "--fork", "true", check=False).returncode:
        return "The real node needs to make namespaces, which this machine or container forbids."
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        if run("unshare", "--mount", *_overlay("/opt", Path(folder)), check=False).returncode:
            return "The real node needs to mount overlays, which /var/tmp does not allow here."
    return None


def run_sealed(command):
    """The command's exit status. This process can start no other afterwards."""
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    with tempfile.TemporaryDirectory(prefix="raydrift-node-", dir="/var/tmp") as folder:
        # Our next child is the new namespace's first process. When it ends, the kernel ends all.
        if ctypes.CDLL(None, use_errno=True).unshare(_NEW_PID_NAMESPACE):
            raise OSError(ctypes.get_errno(), "unshare")
        enter = ["setpriv", "--pdeathsig=KILL", "unshare", *_OTHER_NAMESPACES, "--mount-proc"]
        first = subprocess.Popen(
            [*enter, sys.executable, "-m", __spec__.name, *command],
            env=os.environ | {FOLDER_VARIABLE: folder},
            start_new_session=True,  # Ctrl-C reaches only us
        )
        try:
            return first.wait()
        finally:
            first.kill()
            first.wait()


def _stop(_number, _frame):
    for number in _STOP_SIGNALS:  # a second Ctrl-C must not interrupt the clean-up
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _overlay(target, folder):
    changes, work = (tempfile.mkdtemp(dir=folder) for _ in range(2))
    Path(changes).chmod(0o755)
    options = f"lowerdir={target},upperdir={changes},workdir={work}"
    return ["mount", "-t", "overlay", "-o", options, "overlay", target]


def _shield_the_machine(folder):
    for target in _WRITTEN_FOLDERS:
        run(*_overlay(target, folder))
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    for section in ("vm", "kernel", "fs"):
        run("mount", "--bind", "-o", "ro", *[f"/proc/sys/{section}"] * 2)
    for setting, value in _KUBELET_SETTINGS.items():
        copy = folder / setting.replace("/", ".")
        copy.write_text(f"{value}\n")
        run("mount", "--bind", copy, f"/proc/sys/{setting}")
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, target, kind, *_ = line.split()
        if target == "/sys/fs/cgroup/unified":
            run("umount", target)  # crun refuses both cgroup versions side by side
        elif kind.startswith("cgroup"):
            run("mount", "-o", "remount,bind,ro", target)


def _be_the_first_process(command):
    assert os.getpid() == 1, "Only run_sealed may start this."
    _shield_the_machine(Path(os.environ[FOLDER_VARIABLE]))
    child = os.posix_spawnp(command[0], command, os.environ)
    while True:  # orphans become our children, and must be collected
        pid, status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_be_the_first_process(sys.argv[1:]))
