"""Follows a recipe of the manual, as its reader would."""

import os
import re
import signal
import subprocess
from contextlib import suppress

from tests.lab.command import RAYDRIFT, Result
from tests.lab.process import clean_environment, wait_until
from tests.lab.tools import ROOT, tool

DOCS = ROOT / "docs"
# Each page, and the heading that starts a recipe in it: a section's, or the page's own.
PAGES = {"recipes.md": r"(?m)^## (.*)\n"} | dict.fromkeys(
    ["getting-started.md", "incidents.md"], r"\A# (.*)\n"
)


def recipes():
    """By title, the language and the text of each block."""
    parts = [
        part
        for page, heading in PAGES.items()
        for part in re.split(heading, (DOCS / page).read_text())[1:]
    ]
    return {
        title: re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", text)
        for title, text in zip(parts[::2], parts[1::2], strict=True)
    }


class Recipe:
    """A `sh` block is a step. Another is a file if its first line is `# PATH`."""

    def __init__(self, title, folder, variables, meanwhile):
        self.blocks = recipes()[title]
        self.folder = folder
        self.variables = variables
        self._meanwhile = meanwhile
        self._last = None
        programs = folder / ".bin"
        programs.mkdir()
        for name, path in (
            ("raydrift", RAYDRIFT),
            ("kubectl", tool("kubectl")),
            ("helm", tool("helm4")),
        ):
            (programs / name).symlink_to(path)
        self._path = f"{programs}:{clean_environment(folder)['PATH']}"

    @property
    def steps_left(self):
        return [text for language, text in self.blocks if language == "sh"]

    def write(self, path, text):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def stand_in_for(self, program):
        """The program then only prints how it was called."""
        self.write(f".bin/{program}", f'#!/bin/sh\necho {program} "$@"\n')
        (self.folder / ".bin" / program).chmod(0o755)

    def prints_what_is_shown(self):
        """Runs the next step. Its output, however it wraps, has the `text` block below the step."""
        printed = self.step().stdout
        language, shown = self.blocks.pop(0)
        assert language == "text"
        assert " ".join(shown.split()) in " ".join(printed.split())
        return printed

    def step(self, status=0):
        """Writes the files above the next step, and runs it."""
        while (block := self.blocks.pop(0))[0] != "sh":
            if named := re.match(r"# (\S+)\n", block[1]):
                self.write(named[1], block[1])
        self._last = block[1]
        return self.again(status)

    def again(self, status=0):
        return self.shell(self._last, status)

    def shell(self, script, status=0):
        """It stops at the first command that fails, in a pipe too."""
        given = {name: str(value) for name, value in self.variables.items()}
        outputs = [self.folder / name for name in (".stdout", ".stderr")]
        with outputs[0].open("w") as stdout, outputs[1].open("w") as stderr:
            process = subprocess.Popen(
                ["bash", "-euo", "pipefail", "-c", script],
                cwd=self.folder,
                env=clean_environment(self.folder, PATH=self._path, **given),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

        def has_ended():
            self._meanwhile()
            return process.poll() is not None

        try:
            wait_until(has_ended, script, seconds=240)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        result = Result(process.returncode, *(each.read_text() for each in outputs))
        assert result.status == status, f"{script}\n{result.stdout}\n{result.stderr}"
        return result
