"""The node's images, as archives for containerd, and the Ray that its pods mount."""

import fcntl
import os
import sys

from reconciler import __version__
from tests.lab.containers import BOOTSTRAP, DEBIAN_BASE, Buildah
from tests.lab.process import run
from tests.lab.tools import TOOLS, cached

RAY_VERSION = os.environ.get("RAY_VERSION") or "2.60.0"
OLD_RAY_VERSION = os.environ.get("OLD_RAY_VERSION") or "2.40.0"
RAY_FOLDER = "/opt/ray"  # where pods mount it
RAY_PYTHON = f"{RAY_FOLDER}/venv/bin/python"
# It sets no upper bounds, and fails beside today's.
_OF_ITS_TIME = ["protobuf<7", "fastapi<0.117", "pydantic<2.12", "uvicorn<0.36", "click<8.3"]
RAYDRIFT_REPOSITORY = "localhost/raydrift"
RAYDRIFT = f"{RAYDRIFT_REPOSITORY}:{__version__}"
PAUSE = "localhost/pause:1"
ARCHIVES = {
    name: TOOLS / "images" / f"{name.removeprefix('localhost/').partition(':')[0]}.tar"
    for name in (DEBIAN_BASE, PAUSE, RAYDRIFT)
}


def build_all():
    """Several sandboxes may run at once, so one builds at a time, and no archive is absent."""
    (TOOLS / "images").mkdir(parents=True, exist_ok=True)
    with (TOOLS / "images.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _build_all()


def _build_all():
    ray_library(RAY_VERSION)
    ray_library(OLD_RAY_VERSION)
    print("Building the image", file=sys.stderr, flush=True)
    buildah = Buildah(TOOLS / "images", driver="overlay")
    container = buildah("from", buildah.debian_base())
    buildah("config", '--entrypoint=["sleep", "infinity"]', container)
    buildah("commit", "--rm", container, PAUSE)
    buildah.build(os.environ.get("BASE_IMAGE") or BOOTSTRAP, "--layers", f"--tag={RAYDRIFT}")
    for name, archive in ARCHIVES.items():
        new = archive.with_suffix(".new")
        new.unlink(missing_ok=True)
        buildah("push", name, f"docker-archive:{new}:{name}")
        new.replace(archive)


def ray_library(version):
    """In a venv, so that the image's own `python3` has no Ray.

    As an image it would take a minute more at every start.
    """

    def install(folder):
        wheels = ["--python-version=3.11", "--only-binary=:all:", f"ray[serve]=={version}"]
        wheels += _OF_ITS_TIME if version == OLD_RAY_VERSION else []
        run(sys.executable, "-m", "pip", "install", "--no-compile", f"--target={folder}", *wheels)
        script = folder / "bin" / "ray"
        script.write_text(f"#!{RAY_PYTHON}\n" + script.read_text().partition("\n")[2])
        packages = folder / "venv/lib/python3.11/site-packages"
        for each in (packages, folder / "venv/bin"):
            each.mkdir(parents=True)
        (packages / "ray.pth").write_text(RAY_FOLDER)
        (folder / "venv/pyvenv.cfg").write_text("home = /usr/bin\n")
        (folder / "venv/bin/python").symlink_to("/usr/bin/python3")

    return cached(f"ray-{version}-venv", install)
