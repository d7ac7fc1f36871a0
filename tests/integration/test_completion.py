"""Shell completion, with the Tab key in a real bash."""

import os
import pty
import re
import select
import subprocess

import pytest

from reconciler.cli.main import raydrift as commands
from tests.lab.command import RAYDRIFT
from tests.lab.process import clean_environment
from tests.lab.tools import ROOT


@pytest.fixture
def complete(direct, tmp_path):
    """Types some text and Tab into a shell that is set up as the manual says; returns the line."""
    (setup,) = re.findall(
        r"(?m)^eval .*bash_source.*", (ROOT / "docs/reference/commands.md").read_text()
    )
    (tmp_path / "rc").write_text(f"""{setup}\nbind -x '"\\C-t": echo "<<$READLINE_LINE>>"'\n""")
    environment = clean_environment(tmp_path, KUBECONFIG=str(direct.environment["KUBECONFIG"]))
    environment["PATH"] = f"{RAYDRIFT.parent}:{environment['PATH']}"
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = ["bash", "--noprofile", "--rcfile", "rc", "-i"]
    shell = subprocess.Popen(
        command, cwd=tmp_path, env=environment, start_new_session=True, **terminal
    )

    def read_until(pattern):
        output = ""
        while not (found := re.search(pattern, output)):
            assert select.select([ours], [], [], 60)[0], output
            output += os.read(ours, 4096).decode()
        return found

    def press_tab(text):
        os.write(ours, f"\x15{text}\t\x14".encode())  # Ctrl-U first, and Ctrl-T to show the line
        return read_until("<<(.*)>>")[1].strip()

    try:
        read_until(r"[$#] $")
        yield press_tab
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


def test_tab_completes_commands_options_files_and_live_names(ns, complete, tmp_path):
    ns.managed("llama")
    ns.managed("lynx", labels={})
    (tmp_path / "manifests.yaml").touch()
    for typed, added in {
        "val": "idate",
        "validate --st": "rict",
        "validate mani": "fests.yaml",
        "run --scale-down id": "le-first",
        "diff --kubeconfig dire": "ct",
        f"diff -n {ns.name[:-1]}": ns.name[-1],
        "pause l": "lama",
        "adopt ly": "nx",
        "pause --context absent l": "",
    }.items():
        assert complete(f"raydrift {typed}") == f"raydrift {typed}{added}"


@pytest.mark.parametrize("command", commands.commands)
def test_each_command_offers_its_options(offline, command):
    asked = {"COMP_WORDS": f"raydrift {command} --", "COMP_CWORD": 2}
    result = offline(_RAYDRIFT_COMPLETE="bash_complete", **asked, status=0)
    params = [p for p in commands.commands[command].params if not getattr(p, "hidden", False)]
    options = {each for option in params for each in (*option.opts, *option.secondary_opts)}
    offered = {line.removeprefix("plain,") for line in result.stdout.splitlines()}
    assert offered == {each for each in options if each.startswith("--")} | {"--help"}
    assert not result.stderr
