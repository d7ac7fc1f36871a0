"""A Git repository in a folder."""

import shutil

from tests.lab.process import clean_environment, run

_AUTHOR = ("-c", "user.name=Lab", "-c", "user.email=lab@example.com")


class Repository:
    def __init__(self, folder):
        self.folder = folder
        self.url = f"file://{folder}"
        folder.mkdir()
        self._git("init", "--initial-branch=main")

    def _git(self, *arguments):
        environment = clean_environment(self.folder, GIT_CONFIG_NOSYSTEM="1")
        return run("git", *_AUTHOR, *arguments, cwd=self.folder, env=environment).stdout.strip()

    @property
    def head(self):
        return self._git("rev-parse", "HEAD")

    def copy(self, source, path):
        shutil.copytree(source, self.folder / path, dirs_exist_ok=True)

    def commit(self, files=None):
        for path, text in (files or {}).items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)
        self._git("add", "--all", "--force")
        self._git("commit", "--message=Change")

    def revert(self):
        self._git("revert", "--no-edit", "HEAD")
