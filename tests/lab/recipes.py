"""Follows a recipe of the manual, as its reader would."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress

import yaml

from tests.lab.command import RAYDRIFT, Result
from tests.lab.kubelet import run_pod
from tests.lab.process import clean_environment, wait_until
from tests.lab.tools import ROOT, tool

DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))
_BLOCK = r"(?ms)^```(\w*)\n(.*?)^```$"


def blocks_in(text):
    """The language and the text of each."""
    return re.findall(_BLOCK, text)


def sections_in(text):
    """The title and the text of each, with its subsections. A `#` in a block starts none."""
    prose = re.sub(_BLOCK, lambda block: " " * len(block[0]), text)
    for heading in re.finditer(r"(?m)^(#+) (.*)", prose):
        following_one = re.compile(rf"(?m)^#{{1,{len(heading[1])}}} |\Z")
        yield heading[2], text[heading.end() : following_one.search(prose, heading.end()).start()]


def section(title):
    """The text under the one heading of the manual that has this title."""
    sections = (each for page in PAGES for each in sections_in(page.read_text()))
    (found,) = (text for heading, text in sections if heading == title)
    return found


def edited(text, diff, *, undo=False):
    """The text after the hunks of a `diff` block. Each must fit exactly one place."""
    for hunk in re.split(r"(?m)^@@.*\n", diff)[1:]:
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        if undo:
            old, new = new, old
        assert text.count(old) == 1, f"{old}\nin\n{text}"
        text = text.replace(old, new)
    return text


def yaml_in(page):
    blocks = blocks_in((DOCS / page).read_text())
    texts = [text for language, text in blocks if language == "yaml"]
    return [document for text in texts for document in yaml.safe_load_all(text)]


def manifest_in(page, kind, name):
    of_kind = (each for each in yaml_in(page) if each.get("kind") == kind)
    (found,) = (each for each in of_kind if each["metadata"]["name"] == name)
    return found


def run_waiting_jobs(ns, folder):
    """The kubelet's part."""
    for pod in ns.all("Pod"):
        if "job-name" in pod["metadata"].get("labels", {}) and pod["status"]["phase"] == "Pending":
            run_pod(ns, pod, folder)


@contextmanager
def following(ns, folder, helm="helm4"):
    """Gives a function from a title to the recipe. The test must take all of its steps."""
    followed = []
    (folder / "chart").symlink_to(ROOT / "chart")  # the reader works in a clone
    variables = {
        "KUBECONFIG": ns.plane.write_kubeconfig(folder / "kubeconfig"),
        "NS": ns.name,
        "IMAGE": "registry.example.com/platform/raydrift",
    }

    def start(title, **more):
        followed.append(Recipe(title, ns, folder, variables | more, helm))
        return followed[-1]

    yield start
    assert [step for recipe in followed for step in recipe.steps_left] == []


class Recipe:
    """A `sh` block is a step. Another is a file, or a diff of one, if it begins with `# PATH`."""

    def __init__(self, title, ns, folder, variables, helm):
        self.blocks = blocks_in(section(title))
        self.folder = folder
        self.variables = variables
        self._ns = ns
        self._last = None
        self._last_edit = None
        programs = folder / ".bin"
        programs.mkdir(exist_ok=True)
        for name, path in (
            ("raydrift", RAYDRIFT),
            ("kubectl", tool("kubectl")),
            ("helm", tool(helm)),
        ):
            (programs / name).unlink(missing_ok=True)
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
            language, text = block
            if not (named := re.match(r"# (\S+)\n", text)):
                continue
            if language == "diff":
                self._last_edit = named[1], text
                text = edited((self.folder / named[1]).read_text(), text)
            self.write(named[1], text)
        self._last = block[1]
        return self.again(status)

    def undo_the_edit(self):
        path, diff = self._last_edit
        self.write(path, edited((self.folder / path).read_text(), diff, undo=True))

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
            run_waiting_jobs(self._ns, self.folder)
            return process.poll() is not None

        try:
            wait_until(has_ended, script, seconds=420)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        result = Result(process.returncode, *(each.read_text() for each in outputs))
        assert result.status == status, f"{script}\n{result.stdout}\n{result.stderr}"
        return result
