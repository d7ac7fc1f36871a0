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
_SECTION, _PAGE = r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", r"(?s)\A# (.*?)\n(.*)"
# Each page, and what finds the title and the text of each recipe in it.
PAGES = {
    "recipes.md": _SECTION,
    "getting-started.md": _PAGE,
    "incidents.md": _PAGE,
    "install.md": r"(?ms)^###? (The example chart|Remove it)\n(.*?)(?=^## |\Z)",
    "changelog.md": r"(?ms)^### (Evacuation is retired)\n(.*?)^### ",
}


def blocks_in(text):
    """The language and the text of each."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", text)


def recipes():
    """The blocks, by title."""
    return {
        title: blocks_in(text)
        for page, pattern in PAGES.items()
        for title, text in re.findall(pattern, (DOCS / page).read_text())
    }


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
    variables = {
        "KUBECONFIG": ns.plane.write_kubeconfig(folder / "kubeconfig"),
        "NS": ns.name,
        "CLONE": ROOT,
        "IMAGE": "registry.example.com/platform/raydrift",
    }

    def start(title, **more):
        followed.append(Recipe(title, ns, folder, variables | more, helm))
        return followed[-1]

    yield start
    assert [step for recipe in followed for step in recipe.steps_left] == []


class Recipe:
    """A `sh` block is a step. Another is a file if its first line is `# PATH`."""

    def __init__(self, title, ns, folder, variables, helm):
        self.blocks = recipes()[title]
        self.folder = folder
        self.variables = variables
        self._ns = ns
        self._last = None
        programs = folder / ".bin"
        programs.mkdir()
        for name, path in (
            ("raydrift", RAYDRIFT),
            ("kubectl", tool("kubectl")),
            ("helm", tool(helm)),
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
            run_waiting_jobs(self._ns, self.folder)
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
