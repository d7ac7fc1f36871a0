"""Starts servers, waits for them, and stops exactly those."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

_handed_out = set()


def free_port():
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def wait_until(condition, what, seconds=60, every=0.1):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(every)
    return result


def clean_environment(home, **more):
    """Nothing in it leads to the user's kubeconfig, cluster or proxy."""
    kept = {name: os.environ[name] for name in ("PATH", "GOGC") if name in os.environ}
    return kept | {"HOME": str(home), "LANG": "C.UTF-8", **more}


def run(*command, check=True, **options):
    """A program that ends by itself. Its output is shown only if it fails."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert not (check and done.returncode), f"{words}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done


def listens(address, port):
    socket.create_connection((address, port)).close()
    return True


def flags(**values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


@contextmanager
def server(command, log, ready=lambda: True, **environment):
    with log.open("ab") as output:
        process = subprocess.Popen(
            [str(part) for part in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env=clean_environment(log.parent, **environment),
            start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
        )

    def is_ready():
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} stopped:\n{log.read_text()[-3000:]}")
        try:
            return ready()
        except OSError:
            return False

    try:
        wait_until(is_ready, f"{command[0]} to start", seconds=120)
        yield process
    finally:
        process.kill()
        process.wait()
