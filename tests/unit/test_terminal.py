"""Output fits a terminal's width, and is left as it is in a pipe."""

import os
import pty
import subprocess
import sys
import termios
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from datetime import timedelta

import click
import pytest
import structlog
import wcwidth

from reconciler.cli.output import print_table, say
from reconciler.model.counts import MAX_COUNT
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.report.publish.logs import configure_logging, log_failure
from reconciler.report.render.status_table import status_table
from reconciler.report.render.wrap import wrap
from tests.lab.snapshots import NOW, cluster, plan, snapshot

COMMAND = "`raydrift resume llm -n ns`"
SENTENCE = f"At 2030-01-01T02:00:00Z the usual counts return. To end it sooner, run {COMMAND}."
LONG_NAME = "a-worker-group-with-a-very-long-name"


@pytest.fixture(autouse=True)
def no_columns_variable(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)


def on_terminal(columns, write, redirect=redirect_stdout):
    """The lines that `write` shows on a pty. They must fit its buffer, which is read afterwards."""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, columns))
    with os.fdopen(device, "w", encoding="utf-8") as stream, redirect(stream):
        write()
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):  # Linux ends with EIO
        while chunk := reader.read(4096):
            shown += chunk
    return click.unstyle(shown.decode()).splitlines()


def widest(lines):
    return max(map(wcwidth.width, lines))


def paused_report():
    live = {"gpu": (4, 1, MAX_COUNT), LONG_NAME: (1, 1, 1), "推論": (1, 1, 2)}
    desired = {"gpu": (2, 1, 8), LONG_NAME: (3, 1, 3), "推論": (2, 1, 2)}
    view = snapshot(desired, cluster(live), settings={"paused_until": NOW + timedelta(hours=1)})
    view = replace(view, service=replace(view.service, layout=cluster(desired).layout))
    return Report((ServiceOutcome(view, plan(view)),))


@pytest.mark.parametrize("columns", [40, 60, 80, 120])
def test_diff_fits_and_keeps_names_and_commands_whole(columns):
    lines = on_terminal(columns, lambda: print_table(paused_report(), NOW))
    assert widest(lines) <= columns
    for whole in (COMMAND, LONG_NAME, "推論", str(MAX_COUNT)):
        assert any(whole in line for line in lines)


@pytest.mark.parametrize("columns", [60, 80, 120])
def test_the_columns_of_diff_line_up(columns):
    header, *lines = on_terminal(columns, lambda: print_table(paused_report(), NOW))
    rows = [line for line in lines if line.endswith("  hold")]
    assert rows[0].split() == ["gpu", "replicas", "4", "2", "-2", "0", "hold"]
    assert {wcwidth.width(row.removesuffix("hold")) for row in rows} == {header.index("NEXT RUN")}


def test_a_terminal_too_narrow_for_columns_gets_each_row_in_words():
    lines = on_terminal(40, lambda: print_table(paused_report(), NOW))
    text = " ".join(" ".join(lines).split())
    assert "gpu replicas: live 4, desired 2, pods -2, GPUs 0; next run: hold" in text


def test_a_sentence_hangs_and_its_command_stays_whole():
    assert on_terminal(60, lambda: say(SENTENCE, indent=2)) == [
        "  At 2030-01-01T02:00:00Z the usual counts return. To end it",
        f"      sooner, run {COMMAND}.",
    ]


def test_a_command_wider_than_the_terminal_gets_a_line_of_its_own():
    assert f"{COMMAND}." in on_terminal(24, lambda: say(SENTENCE))


def test_a_quoted_name_stays_whole_and_a_long_reason_is_wrapped():
    reason = "障害 対応中 " * 12
    lines = on_terminal(30, lambda: say(f'This is all about group "big gpu" ("{reason}").'))
    assert widest(lines) <= 30
    assert any('"big gpu"' in line for line in lines)


def test_each_stream_is_judged_by_itself(capsys):
    def write():
        say(SENTENCE)
        say(SENTENCE, err=True)

    assert len(on_terminal(60, write, redirect_stderr)) == 2
    assert capsys.readouterr().out == f"{SENTENCE}\n"


def test_a_terminal_without_a_size_has_80_columns_unless_the_variable_says(monkeypatch):
    assert 60 < widest(on_terminal(0, lambda: say(SENTENCE))) <= 80
    monkeypatch.setenv("COLUMNS", "40")
    assert widest(on_terminal(0, lambda: say(SENTENCE))) <= 40


def test_a_pipe_ignores_the_width(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    say(SENTENCE, "Done.", indent=2)
    print_table(paused_report(), NOW)
    first, second, header, *_ = capsys.readouterr().out.splitlines()
    assert first == f"  {SENTENCE}"
    assert second == "  Done."
    assert len(header) == 94


@pytest.mark.parametrize(
    "whole", ["`kubectl label rayservice llm raydrift.io/enabled=true`", "serving/llm"]
)
def test_a_pipe_keeps_commands_and_names_whole(whole):
    for before in range(40, 96):
        lines = wrap(f"{'x' * before} {whole}", 0)
        assert widest(lines) <= 100
        assert whole in lines[-1]


def test_a_pipe_cuts_a_name_that_is_wider_than_a_line_but_no_command():
    command = f"`raydrift resume {'s' * 100}`"
    *name, last = wrap(f"{'群' * 70} {command}", 4)
    assert widest(name) <= 100
    assert "".join(name).replace(" ", "") == "群" * 70
    assert last == command


def test_validate_says_the_same_on_a_terminal_as_in_a_pipe(tmp_path):
    (tmp_path / "spec.yaml").write_text("workerGroupSpecs:\n- groupName: gpu\n  replicaz: -1\n")

    def validate(stdout):
        command = [sys.executable, "-m", "reconciler", "validate", "spec.yaml"]
        # Without `env` the child inherits a COLUMNS that readline sets, unseen by os.environ.
        return subprocess.run(command, cwd=tmp_path, env=os.environ, stdout=stdout, check=False)

    shown = on_terminal(40, lambda: validate(sys.stdout))
    piped = validate(subprocess.PIPE).stdout.decode().splitlines()
    assert widest(shown) <= 40 < widest(piped)
    assert " ".join(shown).split() == " ".join(piped).split()


@pytest.mark.parametrize("width", [40, 60, 80, 200])
def test_status_fits_and_loses_no_cell(width):
    report = paused_report()
    _, row = status_table(report, NOW, namespaces=True, width=None)
    lines = list(status_table(report, NOW, namespaces=True, width=width))
    assert widest(lines) <= width
    assert [cell for cell in row.split() if cell != "<none>" and cell not in "".join(lines)] == []


def test_a_log_line_breaks_between_words():
    def log():
        configure_logging()
        log_failure(SENTENCE)
        structlog.reset_defaults()

    lines = on_terminal(50, log, redirect_stderr)
    assert widest(lines) <= 50
    assert SENTENCE in " ".join(line.strip() for line in lines)
