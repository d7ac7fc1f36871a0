"""Runs the real command as a process of its own."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.lab.process import clean_environment

RAYDRIFT = Path(sys.executable).with_name("raydrift")
_SECONDS_TO_START = 1  # at most, on a machine that runs only the tests
# As the chart's CronJob has them, so that no installation is looked for.
WHOLE_POLICY = (
    *("--selector=raydrift.io/enabled=true", "--scale-down=graceful", "--no-observe"),
    *("--max-scale-down=none", "--max-shrinks=10", "--max-workers=none"),
)


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def log(self):
        return [json.loads(line) for line in self.stderr.splitlines()]

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def summary(self):
        (summary,) = self.lines("summary")
        return summary

    def lines(self, event, **fields):
        wanted = fields | {"event": event}
        return [line for line in self.log if wanted.items() <= line.items()]

    def message(self, event, **fields):
        lines = self.lines(event, **fields)
        assert len(lines) == 1, self.stderr
        return lines[0]["message"]


@dataclass
class Command:
    home: Path
    environment: dict

    def __call__(self, *arguments, stdin="", status=None, **environment):
        result = finish(self.start(*arguments, **environment), stdin)
        assert status in {None, result.status}, f"exit status {result.status}\n{result.stderr}"
        return result

    def start(self, *arguments, **environment):
        given = {k: str(v) for k, v in (self.environment | environment).items() if v is not None}
        return subprocess.Popen(
            [RAYDRIFT, *map(str, arguments)],
            env=clean_environment(self.home, **given),
            cwd=self.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


def timeout(seconds):
    """The option, for a test that waits it out. It grows on a machine that is busy just now."""
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", "import reconciler.controller.run"], check=True)
    slowness = (time.monotonic() - began) / _SECONDS_TO_START
    return f"--timeout={min(100, seconds * max(1, slowness)):.0f}"


def finish(process, stdin=""):
    try:
        stdout, stderr = process.communicate(stdin, timeout=120)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    return Result(process.returncode, stdout, stderr)


def until_it_says(process, words):
    """Reads its log as far as a `waiting` line with these words."""
    line = ""
    for line in process.stderr:
        if (entry := json.loads(line))["event"] == "waiting" and words in entry["message"]:
            return entry["message"]
    raise AssertionError(f"It ended without saying {words!r}, after {line}")


def replace_workers(raydrift, *arguments):
    with raydrift.start("replace", "llm", *arguments, "--timeout=420") as process:
        said, log = process.communicate()
    assert process.returncode == 0, said + log
