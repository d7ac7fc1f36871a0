"""Builds and runs the image with Docker if its engine runs, and otherwise with buildah."""

import os
import re
import secrets
import shutil

from tests.lab.process import run
from tests.lab.tools import ROOT, cached

BOOTSTRAP = "debootstrap"  # as BASE_IMAGE: make a base, for machines that reach no registry
DEBIAN_BASE = "localhost/debian-base:1"


def _succeeds(*command):
    return bool(shutil.which(command[0])) and not run(*command, check=False).returncode


def _need(program):
    if not shutil.which(program):
        can_install = os.geteuid() == 0 and shutil.which("apt-get")
        assert can_install, f"Install {program}, or start Docker."
        run("apt-get", "update", check=False)
        run("apt-get", "install", "--yes", "--no-install-recommends", program)


def _mirror_arguments():
    index = os.environ.get("PIP_INDEX_URL")
    return [f"--build-arg=PIP_INDEX_URL={index}"] if index else []


class Docker:
    def __init__(self):
        self.image = f"raydrift-test-{secrets.token_hex(4)}"

    def build(self, base):
        chosen = [f"--build-arg=BASE_IMAGE={base}"] if base and base != BOOTSTRAP else []
        run("docker", "build", *chosen, *_mirror_arguments(), "--tag", self.image, ROOT)

    def user(self):
        return run("docker", "inspect", "--format={{.Config.User}}", self.image).stdout.strip()

    def run(self, options, arguments):
        fixed = ["--rm", "--read-only", "--network=host"]
        return run("docker", "run", *fixed, *options, self.image, *arguments, check=False)

    def remove(self):
        run("docker", "rmi", self.image, check=False)


class Buildah:
    image = "raydrift-test"

    def __init__(self, folder, driver="vfs"):
        """The default driver works anywhere. `overlay` is faster, and needs root."""
        _need("buildah")
        storage = [f"--root={folder}/root", f"--runroot={folder}/run", f"--storage-driver={driver}"]
        self._buildah = ["env", "BUILDAH_ISOLATION=chroot", "buildah", *storage]

    def __call__(self, *arguments):
        return run(*self._buildah, *arguments).stdout.strip()

    def build(self, base, *options):
        base = base or re.search(r"ARG BASE_IMAGE=(.*)", (ROOT / "Dockerfile").read_text())[1]
        if base == BOOTSTRAP or not _succeeds(*self._buildah, "pull", "--policy=missing", base):
            base = self.debian_base()
        trust = []
        if bundle := os.environ.get("PIP_CERT"):  # a package mirror with a CA of its own
            trust = [
                f"--volume={bundle}:/run/pip-ca.crt:ro",
                "--build-arg=PIP_CERT=/run/pip-ca.crt",
            ]
        arguments = [f"--build-arg=BASE_IMAGE={base}", *trust, *_mirror_arguments()]
        self("build", *arguments, *options, "--tag", self.image, ROOT)

    def user(self):
        return self._setting(".User")

    def run(self, options, arguments):
        """`buildah run` has no read-only root, so this looks for anything that was written."""
        container = self("from", self.image)
        command = [self._setting(".Entrypoint 0", "index "), *arguments]
        done = run(*self._buildah, "run", *options, container, "--", *command, check=False)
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

    def debian_base(self):
        if not _succeeds(*self._buildah, "inspect", "--type=image", DEBIAN_BASE):
            container = self("from", "scratch")
            self("add", container, cached("debian-base", _bootstrap) / "root.tar", "/")
            self("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
            self("commit", "--rm", container, DEBIAN_BASE)
        return DEBIAN_BASE


def _bootstrap(folder):
    _need("debootstrap")
    packages = "--include=python3,python3-venv,ca-certificates,wget"  # KubeRay's probes use wget
    # In a mount namespace, so that Ctrl-C leaves nothing mounted.
    debootstrap = ["unshare", "--mount", "debootstrap", "--variant=minbase", packages]
    run(*debootstrap, "bookworm", folder / "root")
    run("tar", "--exclude=*.deb", "-cf", folder / "root.tar", "-C", folder / "root", ".")
    shutil.rmtree(folder / "root")


def engine(folder):
    return Docker() if _succeeds("docker", "info") else Buildah(folder)
