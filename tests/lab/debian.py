"""Unpacks a Debian package into a folder, without root and without installing it."""

import hashlib
import io
import lzma
import os
import platform
import shutil
import subprocess
import tarfile
import urllib.request

SUITE = "bookworm"


def unpack(package, folder, apt_state):
    if mirror := os.environ.get("DEBIAN_MIRROR"):
        archive = _from_mirror(package, mirror.rstrip("/"))
    elif shutil.which("apt-get"):
        archive = _from_apt(package, folder, apt_state)
    else:
        raise SystemExit(
            f"{package} is missing and there is no apt-get. Put it on PATH, or set "
            "DEBIAN_MIRROR to the URL of any Debian mirror."
        )
    member, content = _data_member(archive)
    if member.endswith(".zst"):  # Ubuntu's packages; Python cannot read them before 3.14
        subprocess.run(["dpkg-deb", "-x", "/dev/stdin", folder], input=archive, check=True)
        return
    with tarfile.open(fileobj=io.BytesIO(content)) as data:
        for entry in data:
            if entry.isfile() and ".." not in entry.name:
                target = folder / entry.name.lstrip("/")
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(data.extractfile(entry).read())
                target.chmod(entry.mode & 0o755)


def relocate(binary, built_in_path):
    """Make a path under /usr relative, with its length kept, so that no install is needed."""
    relative = built_in_path.replace("/usr/", "usr//")
    binary.write_bytes(binary.read_bytes().replace(built_in_path.encode(), relative.encode()))


def unpack_with_libraries(packages, folder, apt_state):
    """With whatever else the machine lacks. Installing containerd would start it as a service."""
    apt = _apt(apt_state)
    subprocess.run([*apt, "-qq", "update"], check=False)
    only_download = ["--download-only", "--reinstall", "--no-install-recommends", "-qq"]
    subprocess.run([*apt, "install", *only_download, *packages], check=True)
    for file in (apt_state / "cache/archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", file, folder], check=True)
        file.unlink()


def _apt(state):
    """With lists of its own, so that it needs no root."""
    for name in ("lists/partial", "cache/archives/partial"):
        (state / name).mkdir(parents=True, exist_ok=True)
    settings = {"Dir::State::Lists": state / "lists", "Dir::Cache": state / "cache"}
    settings |= {"Debug::NoLocking": 1, "APT::Sandbox::User": "root"}
    return ["apt-get", "-q", *(f"-o{key}={value}" for key, value in settings.items())]


def _from_apt(package, folder, state):
    apt = _apt(state)
    download = [*apt, "download", package]
    if subprocess.run(download, cwd=folder, capture_output=True, check=False).returncode:
        subprocess.run([*apt, "-qq", "update"], check=False)  # one broken source is no matter
        subprocess.run([*download, "-qq"], cwd=folder, check=True)
    (file,) = folder.glob("*.deb")
    archive = file.read_bytes()
    file.unlink()
    return archive


def _from_mirror(package, mirror):
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    index = lzma.decompress(_get(f"{mirror}/dists/{SUITE}/main/binary-{architecture}/Packages.xz"))
    entry = index.decode().partition(f"\nPackage: {package}\n")[2].partition("\n\n")[0]
    fields = dict(line.split(": ", 1) for line in entry.splitlines() if ": " in line)
    archive = _get(f"{mirror}/{fields['Filename']}")
    if hashlib.sha256(archive).hexdigest() != fields["SHA256"]:
        raise SystemExit(f"The download of {package} is damaged.")
    return archive


def _get(url):
    with urllib.request.urlopen(url, timeout=120) as response:
        return response.read()


def _data_member(archive):
    """A package is an `ar` archive: 8 bytes, then members with 60-byte headers."""
    position = 8
    while True:
        name = archive[position : position + 16].decode().strip().rstrip("/")
        size = int(archive[position + 48 : position + 58])
        position += 60
        if name.startswith("data.tar"):
            return name, archive[position : position + size]
        position += size + size % 2
