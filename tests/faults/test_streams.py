"""Commands whose stdout, stderr or stdin is closed, full, or has lost its reader."""

import os
import subprocess

import pytest

from tests.lab.command import RAYDRIFT, Result
from tests.lab.namespace import spec_text
from tests.lab.process import clean_environment

# The shell's words after `>` or `2>`, and the cause that each gives.
GONE, CLOSED, FULL = "&{pipe}", "&-", "/dev/full"
CAUSES = {GONE: "Broken pipe", CLOSED: "Bad file descriptor", FULL: "No space left on device"}


def in_shell(command, words, before=""):
    """`{pipe}` in the words is the descriptor of a pipe that has no reader."""
    reading, pipe = os.pipe()
    os.close(reading)
    variables = {name: str(value) for name, value in command.environment.items()}
    done = subprocess.run(
        ["bash", "-c", f'{before}exec "$0" {words.format(pipe=pipe)}', RAYDRIFT],
        env=clean_environment(command.home, **variables),
        cwd=command.home,
        pass_fds=[pipe],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    os.close(pipe)
    return Result(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize(
    ("words", "target"),
    [
        *(("diff", target) for target in CAUSES),
        ("status -o json", GONE),
        ("adopt llm", FULL),
        ("validate spec.yaml", CLOSED),
        ("scale llm gpu=3 --for 1h --dry-run", FULL),
        ("pause --help", GONE),
    ],
)
def test_a_result_that_is_lost_is_a_failure_with_its_cause(ns, raydrift, words, target):
    ns.managed()
    (raydrift.home / "spec.yaml").write_text(spec_text(gpu=(1, 1, 1)))
    result = in_shell(raydrift, f"{words} >{target}")
    assert result.status == 4
    assert f"Cannot write to stdout ({CAUSES[target]})" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("target", CAUSES)
def test_a_scale_is_applied_though_its_output_is_lost(ns, raydrift, target):
    ns.managed()
    result = in_shell(raydrift, f"scale llm gpu=3 --for 1h >{target}")
    assert result.status == 0
    assert CAUSES[target] in result.message("output lost")
    assert ns.counts()[0] == 3
    assert len(ns.events("Overridden")) == 1


def test_a_pause_is_recorded_though_nobody_reads_it(ns, raydrift):
    ns.managed()
    assert in_shell(raydrift, f"pause --all --for 1h >{GONE} 2>{GONE}").status == 0
    assert len(ns.events("Paused")) == 1


@pytest.mark.parametrize("target", CAUSES)
def test_a_run_patches_and_pushes_with_no_log(ns, raydrift, metrics, target):
    ns.managed()
    assert in_shell(raydrift, f"run <&- >{target} 2>{target}").status == 0
    assert ns.counts() == (2, 2, 2)
    assert metrics().states() == {"llm": "patched"}


def test_wrong_usage_keeps_its_exit_status_with_no_stderr(offline):
    assert in_shell(offline, f"mend 2>{FULL}").status == 2


def test_a_closed_stdin_is_named(offline):
    result = in_shell(offline, "validate - <&-")
    assert result.status == 3
    assert "cannot be read (Bad file descriptor)" in result.stdout


def test_adopt_leaves_no_part_of_a_file_that_did_not_fit(ns, raydrift):
    ns.managed()
    result = in_shell(raydrift, "adopt llm --output-dir out", before="ulimit -f 0; ")
    assert result.status == 4
    assert f"Wrote 0 files, but not {ns.name}.llm-workers.yaml." in result.stderr
    assert list((raydrift.home / "out").iterdir()) == []
