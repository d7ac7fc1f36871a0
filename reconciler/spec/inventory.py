"""The RayServices, ConfigMaps and bare specs in some files, each with its file and line."""

import itertools
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from reconciler.base.text import printable, quote
from reconciler.model.desired import Diagnostic, Spec
from reconciler.spec.annotations import ENABLED, PREFIX
from reconciler.spec.applied import Applied
from reconciler.spec.configmap import SPEC_KEY, read_configmap, spec_key
from reconciler.spec.document import DocumentError, normalise
from reconciler.spec.installation import POLICY_KEY, POLICY_LABEL
from reconciler.spec.manifests import (
    LOOKS_LIKE_SPEC,
    Document,
    Manifest,
    documents,
    has_manifests,
)
from reconciler.spec.reader import GROUPS_KEY, NAME_KEY, fold, read_spec
from reconciler.spec.serve import refusals

_KINDS = {fold(kind): kind for kind in ("RayService", "ConfigMap")}


class Located(NamedTuple):
    """A diagnostic whose line counts from the top of the file."""

    file: str
    diagnostic: Diagnostic

    def __str__(self) -> str:
        line = self.diagnostic.line
        return printable(f"{self.file}{f':{line}' if line else ''}: {self.diagnostic.cause}")


@dataclass(frozen=True, slots=True, eq=False)
class FileService:
    file: str
    line: int
    name: str
    namespace: str | None
    raw: dict[str, Any]  # as the API server would store it, with no status
    errors: tuple[Diagnostic, ...]  # why the API server, KubeRay or Ray would refuse it
    warnings: tuple[Diagnostic, ...]
    annotations_line: int
    group_lines: Mapping[str | None, int]

    @property
    def labels(self) -> Mapping[str, str]:
        return self.raw.get("metadata", {}).get("labels") or {}

    @property
    def opts_in(self) -> bool:
        """An annotation counts too, since an installation may have a selector of its own."""
        annotations = self.raw.get("metadata", {}).get("annotations") or {}
        return self.labels.get(ENABLED) == "true" or any(k.startswith(PREFIX) for k in annotations)

    @property
    def opts_out(self) -> bool:
        return self.labels.get(ENABLED) == "false"

    @property
    def mentions_raydrift(self) -> bool:
        """Even in a label that is misspelt."""
        return self.opts_in or any(key.startswith(PREFIX) for key in self.labels)

    def locate(self, diagnostic: Diagnostic) -> Located:
        cause = f"RayService {self.name}: {diagnostic.cause}"
        return Located(self.file, Diagnostic(diagnostic.line or self.line, cause))


@dataclass(frozen=True, slots=True, eq=False)
class FileSpec:
    """A desired spec, whose own lines count from its start."""

    file: str
    spec: Spec
    configmap: str | None = None  # None if the spec is the whole file
    namespace: str | None = None
    line: int = 0  # of the ConfigMap's value
    keeps_lines: bool = True  # each of its lines is a line of the file

    def locate(self, diagnostic: Diagnostic) -> Located:
        if self.configmap is None:
            return Located(self.file, diagnostic)
        if not self.keeps_lines:
            return Located(self.file, Diagnostic(self.line, diagnostic.at(self.spec.origin)))
        cause = f"ConfigMap {self.configmap}: {diagnostic.cause}"
        return Located(self.file, Diagnostic(self.line + (diagnostic.line or 0), cause))


@dataclass(frozen=True, slots=True, eq=False)
class FileConfigMap:
    """One that does not look like a spec is not kept, and is parsed again if it is asked for."""

    name: str
    namespace: str | None
    line: int
    labelled: bool
    document: Document
    position: int
    kept: FileSpec | None
    meant_as_spec: bool  # beyond doubt: another program may have a `workers.yaml` too
    policy: str | None  # what a release of the chart publishes in it

    @property
    def file(self) -> str:
        return self.document.file

    @property
    def looks_like_spec(self) -> bool:
        return self.kept is not None

    def read(self) -> FileSpec:
        return self.kept or _spec_in(
            next(itertools.islice(self.document.manifests(), self.position, None))
        )


@dataclass(slots=True)
class Inventory:
    """Everything is in the order of the input, in which the last of two equal names wins."""

    files: list[str] = field(default_factory=list)
    services: list[FileService] = field(default_factory=list)
    configmaps: list[FileConfigMap] = field(default_factory=list)
    bare_specs: list[FileSpec] = field(default_factory=list)
    manifests: int = 0  # of any kind
    errors: list[Located] = field(default_factory=list)  # unreadable files, and broken YAML
    warnings: list[Located] = field(default_factory=list)
    strays: list[Located] = field(default_factory=list)  # for raydrift, but no apply delivers them

    def add(self, file: str, raw: str, *, pods: bool = True, named: bool = True) -> None:
        """Without `pods`, pod templates are left out. A file not `named` may be anything."""
        text = normalise(raw)
        if not has_manifests(text):
            if named or LOOKS_LIKE_SPEC.search(text):
                self.bare_specs.append(FileSpec(file, spec := read_spec(raw, file)))
                if spec.groups or LOOKS_LIKE_SPEC.search(text):
                    cause = "a bare spec names no service; put it in its ConfigMap"
                    self.strays.append(Located(file, Diagnostic(None, cause)))
            return
        for document in documents(file, text):
            try:
                for position, manifest in enumerate(document.manifests()):
                    self._add_manifest(manifest, position, pods=pods)
            except DocumentError as error:
                self.errors.append(Located(file, error.diagnostic))

    def _add_manifest(self, manifest: Manifest, position: int, *, pods: bool) -> None:
        self.manifests += 1
        kind = manifest.text("kind") or ""
        if kind == "RayService":
            self.services.append(_service(manifest, pods=pods))
        elif kind == "ConfigMap":
            self.configmaps.append(_configmap(manifest, position))
        elif meant := _KINDS.get(fold(unicodedata.normalize("NFKC", kind)).strip(" .")):
            cause = f"kind {quote(kind)} is passed over; write {meant}"
            self.warnings.append(Located(*manifest.diagnostic(manifest.node("kind"), cause)))
            ours = (
                *manifest.texts("metadata", "labels"),
                *manifest.texts("metadata", "annotations"),
            )
            if SPEC_KEY in manifest.texts("data") or any(key.startswith(PREFIX) for key in ours):
                self.strays.append(self.warnings[-1])


def _service(manifest: Manifest, *, pods: bool) -> FileService:
    applied = Applied(manifest, pods=pods)
    groups = manifest.node("spec", "rayClusterConfig", GROUPS_KEY).children
    return FileService(
        manifest.document.file,
        manifest.line_of(manifest.root),
        manifest.name,
        manifest.namespace,
        applied.raw,
        (*applied.errors, *_serve_errors(manifest)),
        tuple(applied.warnings),
        manifest.line_of(manifest.node("metadata", "annotations")),
        {replace(manifest, root=g).text(NAME_KEY): manifest.line_of(g) for g in groups},
    )


def _serve_errors(manifest: Manifest) -> Iterator[Diagnostic]:
    config = manifest.node("spec", "serveConfigV2")
    for error in refusals(config.text or ""):
        below = (error.line or 0) if config.style == "|" else 0
        cause, _, _ = error.cause.partition(" (while ")  # the rest counts lines of the config
        yield Diagnostic(manifest.line_of(config) + below, f"serveConfigV2: {cause}")


def _configmap(manifest: Manifest, position: int) -> FileConfigMap:
    data = manifest.texts("data") | manifest.texts("binaryData")
    label = manifest.text("metadata", "labels", ENABLED)
    labelled, has_groups = label == "true", any(map(LOOKS_LIKE_SPEC.search, data.values()))
    usual_name = manifest.name.endswith("-workers")
    resembles = (
        SPEC_KEY in data or has_groups or (labelled and usual_name and spec_key(data) is not None)
    )
    kept = _spec_in(manifest) if resembles else None
    meant = kept and (
        labelled or kept.spec.groups or (has_groups and (usual_name or SPEC_KEY in data))
    )
    return FileConfigMap(
        manifest.name,
        manifest.namespace,
        manifest.line_of(manifest.root),
        labelled,
        manifest.document,
        position,
        kept,
        bool(meant) and label != "false",
        data.get(POLICY_KEY) if manifest.text("metadata", "labels", POLICY_LABEL) else None,
    )


def _spec_in(configmap: Manifest) -> FileSpec:
    file, name, namespace = configmap.document.file, configmap.name, configmap.namespace
    pairs = configmap.node("data").pairs() + configmap.node("binaryData").pairs()
    seen: set[str | None] = set()
    errors = []
    for key, value in pairs:
        if key.text in seen or value.text is None:
            cause = "is given twice" if key.text in seen else 'must hold text: add "|"'
            errors.append(Diagnostic(configmap.line_of(key), f"key {key.describe()} {cause}"))
        seen.add(key.text)
    if errors:
        return FileSpec(file, Spec(f"ConfigMap {name}", errors=tuple(errors)), name, namespace)
    data, binary_data = configmap.texts("data"), configmap.texts("binaryData")
    chosen = spec_key([*data, *binary_data])
    holder = next((value for key, value in pairs if key.text == chosen), configmap.root)
    spec = read_configmap(name, data, binary_data)
    return FileSpec(file, spec, name, namespace, configmap.line_of(holder), holder.style == "|")
