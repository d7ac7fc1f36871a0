"""Reads manifests and specs from files, folders and standard input."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from reconciler.model.desired import Diagnostic
from reconciler.model.snapshot import Service
from reconciler.observe.decode import decode_service
from reconciler.spec.configmap import SPEC_KEY
from reconciler.spec.document import decode
from reconciler.spec.inventory import FileService, Inventory, Located
from reconciler.spec.manifests import may_be_ours

_MAX_FILE_BYTES = 32 * 1024 * 1024  # `helm template` output holds much besides specs
_CHUNK, _OVERLAP = 1024 * 1024, 1024  # characters, of a search in a larger file
_SUFFIXES = (".yaml", ".yml", ".json")
_RENDERERS = {
    "kustomization.yaml": "kubectl kustomize",
    "kustomization.yml": "kubectl kustomize",
    "Chart.yaml": "helm template",
}


def read_paths(paths: Iterable[str], *, pods: bool = True) -> Inventory:
    """Reads files into an inventory, whose `errors` has any bad input.

    Without `pods`, pod templates are left out.
    """
    inventory = Inventory()
    seen: set[str] = set()
    for path in dict.fromkeys(paths):
        inventory.files.append("<stdin>" if path == "-" else path)
        is_folder = path != "-" and os.path.isdir(path)  # noqa: PTH112 - Path("") is a folder
        for file in _files_under(path, inventory) if is_folder else [path]:
            if (real := os.path.realpath(file)) in seen:
                continue
            seen.add(real)
            name = "<stdin>" if file == "-" else file
            named = not is_folder or Path(file).name == SPEC_KEY
            try:
                inventory.add(name, _read(file, named=named), pods=pods, named=named)
            except OSError as error:
                inventory.errors.append(_unreadable(name, error))
    return inventory


def service_from(found: FileService, namespace: str) -> Service:
    """Decodes a manifest as a service just created, in `namespace` unless it names its own."""
    meta = found.raw.get("metadata", {})
    meta = {key: meta[key] for key in ("labels", "annotations") if key in meta}
    meta |= {"name": found.name, "namespace": found.namespace or namespace}
    return decode_service(found.raw | {"metadata": meta | {"uid": "", "resourceVersion": ""}})


def _files_under(top: str, inventory: Inventory) -> Iterator[str]:
    def fail(error: OSError) -> None:
        inventory.errors.append(_unreadable(error.filename, error))

    visited: set[str] = set()  # links may form a loop
    for folder, subfolders, names in os.walk(top, onerror=fail, followlinks=True):
        first_visit = (real := os.path.realpath(folder)) not in visited
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if first_visit and name[0] != ".")
        for name in sorted(names) if first_visit else ():
            file = str(Path(folder, name))
            if renderer := _RENDERERS.get(name):
                cause = f"it is not rendered here; pipe in the output of `{renderer} {folder}`"
                inventory.warnings.append(Located(file, Diagnostic(None, cause)))
            elif name.lower().endswith(_SUFFIXES) and name[0] != ".":
                yield file


def _read(file: str, *, named: bool) -> str:
    """Reads a file's text. A huge, unrelated file that the user did not name counts as empty."""
    with sys.stdin.buffer if file == "-" else open(file, "rb") as stream:  # noqa: PTH123 - as above
        data = stream.read(_MAX_FILE_BYTES + 1)
    if len(data) <= _MAX_FILE_BYTES:
        return decode(data)
    if named or any(map(may_be_ours, _chunks(file, json.detect_encoding(data)))):
        raise OSError(0, "larger than 32 MiB; a spec may have 1 MiB")
    return ""


def _chunks(file: str, encoding: str) -> Iterator[str]:
    with Path(file).open(encoding=encoding, errors="replace") as stream:
        chunk = ""
        while more := stream.read(_CHUNK):
            yield (chunk := chunk[-_OVERLAP:] + more)


def _unreadable(file: str, error: OSError) -> Located:
    return Located(file, Diagnostic(None, f"cannot be read ({error.strerror})"))
