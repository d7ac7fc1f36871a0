"""Times whole processes."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

from tests.lab.process import run
from tests.lab.tools import ROOT, TOOLS

# A child's peak memory starts from its parent's, so a small launcher stands in between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
os.write(int(sys.argv[1]), " ".join(map(str, figures)).encode())
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Cost:
    seconds: float
    cpu: float = 0
    mebibytes: float = 0

    def __str__(self):
        own = f" ({self.cpu:.2f} s of CPU, {self.mebibytes:.0f} MiB)" if self.cpu else ""
        return f"{self.seconds:.2f} s{own}"


def install():
    """The command as the image has it: compiled, and with no development library beside it."""
    venv = TOOLS / "bench"
    run(sys.executable, "-m", "venv", venv)
    pip = [venv / "bin/pip", "install", "--no-deps"]
    run(*pip, "--require-hashes", "-r", ROOT / "requirements.lock")
    run(*pip, "--no-build-isolation", "--force-reinstall", ROOT)
    return venv / "bin/raydrift"


def process(command, environment, status=0):
    reading, writing = os.pipe()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, str(writing), *map(str, command)],
        env=environment,
        pass_fds=[writing],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    os.close(writing)
    with os.fdopen(reading) as figures:
        assert done.returncode == status, done.stderr[-2000:]
        return Cost(*map(float, figures.read().split()))


def in_turn(commands, environment):
    return Cost(sum(process(command, environment).seconds for command in commands))


def timed(work):
    start = time.perf_counter()
    work()
    return Cost(time.perf_counter() - start)


def side_by_side(rounds, *contenders):
    """Each one's median time and highest memory. They take turns, so noise hits them alike."""
    results = [[contender() for contender in contenders] for _ in range(rounds)]
    return [
        Cost(
            statistics.median(cost.seconds for cost in costs),
            statistics.median(cost.cpu for cost in costs),
            max(cost.mebibytes for cost in costs),
        )
        for costs in zip(*results, strict=True)
    ]
