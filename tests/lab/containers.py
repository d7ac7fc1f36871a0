"""Builds and runs the image with Docker if its engine runs, and otherwise with buildah."""

import os
import re
import secrets
import shutil
import subprocess

from tests.lab.tools import ROOT, TOOLS

BOOTSTRAP = "debootstrap"  # as BASE_IMAGE: make a base, for machines that reach no registry


def _succeeds(*command):
    return bool(shutil.which(command[0])) and not _run(*command, check=False).returncode


def _run(*command, check=True):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert not (check and done.returncode), (
        f"{command}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    )
    return done


def _need(program):
    if not shutil.which(program):
        can_install = os.geteuid() == 0 and shutil.which("apt-get")
        assert can_install, f"Install {program}, or start Docker."
        _run("apt-get", "update", check=False)
        _run("apt-get", "install", "--yes", "--no-install-recommends", program)


def _mirror_arguments():
    index = os.environ.get("PIP_INDEX_URL")
    return [f"--build-arg=PIP_INDEX_URL={index}"] if index else []


class Docker:
    def __init__(self):
        self.image = f"raydrift-test-{secrets.token_hex(4)}"

    def build(self, base):
        chosen = [f"--build-arg=BASE_IMAGE={base}"] if base and base != BOOTSTRAP else []
        _run("docker", "build", *chosen, *_mirror_arguments(), "--tag", self.image, ROOT)

    def user(self):
        return _run("docker", "inspect", "--format={{.Config.User}}", self.image).stdout.strip()

    def run(self, options, arguments):
        fixed = ["--rm", "--read-only", "--network=host"]
        return _run("docker", "run", *fixed, *options, self.image, *arguments, check=False)

    def remove(self):
        _run("docker", "rmi", self.image, check=False)


class Buildah:
    image = "raydrift-test"

    def __init__(self, folder):
        _need("buildah")
        self._folder = folder
        storage = [f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=vfs"]
        self._buildah = ["env", "BUILDAH_ISOLATION=chroot", "buildah", *storage]

    def __call__(self, *arguments):
        return _run(*self._buildah, *arguments).stdout.strip()

    def build(self, base):
        base = base or re.search(r"ARG BASE_IMAGE=(.*)", (ROOT / "Dockerfile").read_text())[1]
        if base == BOOTSTRAP or not _succeeds(*self._buildah, "pull", "--policy=missing", base):
            base = self._bootstrap()
        trust = []
        if bundle := os.environ.get("PIP_CERT"):  # a package mirror with a CA of its own
            trust = [
                f"--volume={bundle}:/run/pip-ca.crt:ro",
                "--build-arg=PIP_CERT=/run/pip-ca.crt",
            ]
        arguments = [f"--build-arg=BASE_IMAGE={base}", *trust, *_mirror_arguments()]
        self("build", *arguments, "--tag", self.image, ROOT)

    def user(self):
        return self._setting(".User")

    def run(self, options, arguments):
        """`buildah run` has no read-only root, so this looks for anything that was written."""
        container = self("from", self.image)
        command = [self._setting(".Entrypoint 0", "index "), *arguments]
        done = _run(*self._buildah, "run", *options, container, "--", *command, check=False)
        owner = self.user().partition(":")[0]
        written = self("run", "--user=0", container, "--", "find", "/", "-xdev", "-uid", owner)
        assert not written, written
        self("rm", container)
        return done

    def remove(self):
        self("rm", "--all")
        self("rmi", "--all")

    def _setting(self, path, function=""):
        template = f"{{{{{function}.OCIv1.Config{path}}}}}"
        return self("inspect", "--type=image", f"--format={template}", self.image)

    def _bootstrap(self):
        archive = TOOLS / "base-image.tar"
        if not archive.exists():
            _need("debootstrap")
            TOOLS.mkdir(parents=True, exist_ok=True)
            root = self._folder / "base"
            packages = "--include=python3,python3-venv,ca-certificates"
            _run("debootstrap", "--variant=minbase", packages, "bookworm", root)
            _run("tar", "--exclude=*.deb", "-cf", f"{archive}.part", "-C", root, ".")
            os.replace(f"{archive}.part", archive)  # noqa: PTH105
            shutil.rmtree(root)
        container = self("from", "scratch")
        self("add", container, archive, "/")
        self("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
        self("commit", "--rm", container, "localhost/base")
        return "localhost/base"


def engine(folder):
    return Docker() if _succeeds("docker", "info") else Buildah(folder)
