"""The RayServices, ConfigMaps and bare specs in some files, each with its file and line."""

import functools
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from reconciler.base.text import printable, quote
from reconciler.model.desired import Diagnostic, Spec
from reconciler.rules.annotations import ENABLED, PREFIX
from reconciler.rules.installations import POLICY_KEY, POLICY_LABEL
from reconciler.rules.spelling import fold
from reconciler.spec.applied import Applied
from reconciler.spec.configmap import SPEC_KEY, read_configmap, spec_key
from reconciler.spec.document import DocumentError, normalise
from reconciler.spec.manifests import LOOKS_LIKE_SPEC, Manifest, has_manifests, may_be_ours
from reconciler.spec.reader import GROUPS_KEY, NAME_KEY, read_spec
from reconciler.spec.serve import NO_SERVE_PORT, lacks_serve_port, refusals
from reconciler.spec.stream import Piece, pieces
from reconciler.spec.values import descend, entries, text_of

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
        """Whether it has our label, or an annotation of ours, since selectors may differ."""
        annotations = self.raw.get("metadata", {}).get("annotations") or {}
        return self.labels.get(ENABLED) == "true" or any(k.startswith(PREFIX) for k in annotations)

    @property
    def opts_out(self) -> bool:
        return self.labels.get(ENABLED) == "false"

    @property
    def mentions_raydrift(self) -> bool:
        """Whether it has any label or annotation with our prefix, even a misspelt one."""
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
    file: str
    line: int
    name: str
    namespace: str | None
    labelled: bool
    looks_like_spec: bool
    meant_as_spec: bool  # beyond doubt: another program may have a `workers.yaml` too
    policy: str | None  # what a release of the chart publishes in it
    read: Callable[[], FileSpec]  # any ConfigMap is a spec if a service names it


@dataclass(slots=True)
class Inventory:
    """All that the files hold, in the order of the input. Of two equal names the last wins."""

    files: list[str] = field(default_factory=list)
    services: list[FileService] = field(default_factory=list)
    configmaps: list[FileConfigMap] = field(default_factory=list)
    bare_specs: list[FileSpec] = field(default_factory=list)
    manifests: int = 0  # of any kind
    errors: list[Located] = field(default_factory=list)  # unreadable files, and broken YAML
    warnings: list[Located] = field(default_factory=list)
    strays: list[Located] = field(default_factory=list)  # for raydrift, but no apply delivers them

    def add(self, file: str, raw: str, *, pods: bool = True, named: bool = True) -> None:
        """Adds a file's contents. A file that the user has not `named` may be unrelated.

        Without `pods`, pod templates are left out.
        """
        if not (named or may_be_ours(raw)):
            self.manifests += "apiVersion" in raw  # enough to tell a folder that has none
            return
        text = normalise(raw)
        if not has_manifests(text):
            if named or LOOKS_LIKE_SPEC.search(text):
                self.bare_specs.append(FileSpec(file, spec := read_spec(raw, file)))
                if spec.groups or LOOKS_LIKE_SPEC.search(text):
                    cause = "a bare spec names no service; put it in its ConfigMap"
                    self.strays.append(Located(file, Diagnostic(None, cause)))
            return
        for piece in pieces(raw):
            try:
                self._add_piece(file, piece, pods=pods)
            except DocumentError as error:
                line = (error.diagnostic.line or 1) + piece.lines_above
                self.errors.append(Located(file, Diagnostic(line, str(error))))

    def _add_piece(self, file: str, piece: Piece, *, pods: bool) -> None:
        root, rest = piece.parse()
        if rest:
            cause = 'kubectl passes over the text from here to the next line of "---"'
            cause += "; check the indentation and the line ends"
            self.warnings.append(Located(file, Diagnostic(rest + piece.lines_above, cause)))
        if root is None:
            return
        document = Manifest(file, piece.lines_above, root)
        if root.is_list and any(_is_ours(replace(document, root=each)) for each in root.children):
            raise DocumentError(root.line, 'kubectl takes no bare list; put it in a "kind: List"')
        if document.kind in _KINDS.values() and document.node("items").line:
            self._pass_over(document, f"kubectl reads a {document.kind} with items as a List")
        for manifest in document.objects():
            self._add_manifest(manifest, pods=pods)

    def _add_manifest(self, manifest: Manifest, *, pods: bool) -> None:
        self.manifests += 1
        kind = manifest.kind
        if kind == "RayService":
            self.services.append(_service(manifest, pods=pods))
        elif kind == "ConfigMap":
            self.configmaps.append(configmap := _configmap(manifest))
            if configmap.looks_like_spec:
                self.warnings += _repeated_keys(manifest)
        elif meant := _KINDS.get(fold(unicodedata.normalize("NFKC", kind)).strip(" .")):
            self._pass_over(manifest, f"kind {quote(kind)} is passed over; write {meant}")
        elif not kind and _is_ours(manifest):
            self._pass_over(manifest, "a manifest with no kind is passed over; add its kind")

    def _pass_over(self, manifest: Manifest, cause: str) -> None:
        line = manifest.line_of(manifest.node("kind"))
        self.warnings.append(Located(manifest.file, Diagnostic(line, cause)))
        if _is_ours(manifest):
            self.strays.append(self.warnings[-1])


def _is_ours(manifest: Manifest) -> bool:
    keys = (*manifest.texts("metadata", "labels"), *manifest.texts("metadata", "annotations"))
    return SPEC_KEY in manifest.texts("data") or any(key.startswith(PREFIX) for key in keys)


def _service(manifest: Manifest, *, pods: bool) -> FileService:
    applied = Applied(manifest, pods=pods)
    groups = manifest.node("spec", "rayClusterConfig", GROUPS_KEY).children
    return FileService(
        manifest.file,
        manifest.line_of(manifest.root),
        manifest.name,
        manifest.namespace,
        applied.raw,
        (*applied.errors, *_serve_errors(manifest)),
        (*applied.warnings, *_port_warnings(manifest)),
        manifest.line_of(manifest.node("metadata", "annotations")),
        {text_of(descend(g, NAME_KEY)): manifest.line_of(g) for g in groups},
    )


def _serve_errors(manifest: Manifest) -> Iterator[Diagnostic]:
    config = manifest.node("spec", "serveConfigV2")
    for error in refusals(text_of(config)):
        below = (error.line or 0) if config.style == "|" else 0
        cause, _, _ = error.cause.partition(" (while ")  # the rest counts lines of the config
        yield Diagnostic(manifest.line_of(config) + below, f"serveConfigV2: {cause}")


def _port_warnings(manifest: Manifest) -> Iterator[Diagnostic]:
    head = manifest.node("spec", "rayClusterConfig", "headGroupSpec", "template", "spec")
    for ray in descend(head, "containers").children[:1]:
        ports = descend(ray, "ports")
        names = [text_of(descend(port, "name")) for port in ports.children]
        has_own_service = manifest.node("spec", "serveService").is_mapping
        if lacks_serve_port(names, has_own_service=has_own_service):
            yield Diagnostic(manifest.line_of(ports), NO_SERVE_PORT)


def _configmap(manifest: Manifest) -> FileConfigMap:
    data = manifest.texts("data") | manifest.texts("binaryData")
    label = manifest.text("metadata", "labels", ENABLED)
    labelled, has_groups = label == "true", any(map(LOOKS_LIKE_SPEC.search, data.values()))
    usual_name = manifest.name.endswith("-workers")
    resembles = (
        SPEC_KEY in data or has_groups or (labelled and usual_name and spec_key(data) is not None)
    )
    read = _spec_in(manifest)
    meant = resembles and (
        labelled or read().spec.groups or (has_groups and (usual_name or SPEC_KEY in data))
    )
    return FileConfigMap(
        manifest.file,
        manifest.line_of(manifest.root),
        manifest.name,
        manifest.namespace,
        labelled,
        resembles,
        bool(meant) and label != "false",
        data.get(POLICY_KEY) if manifest.text("metadata", "labels", POLICY_LABEL) else None,
        read,
    )


def _spec_in(configmap: Manifest) -> Callable[[], FileSpec]:
    """Reads the spec when it is first asked for. Until then, only its text is kept."""
    file, name, namespace = configmap.file, configmap.name, configmap.namespace
    nodes = entries(configmap.node("binaryData")) | entries(configmap.node("data"))
    if errors := tuple(
        Diagnostic(configmap.line_of(node), f'key {quote(key)} must hold text: add "|"')
        for key, node in nodes.items()
        if node.text is None
    ):
        return lambda: FileSpec(file, Spec(f"ConfigMap {name}", errors=errors), name, namespace)
    chosen = spec_key(nodes)
    holder = nodes[chosen] if chosen else configmap.root
    line, keeps_lines = configmap.line_of(holder), holder.style == "|"
    data, binary_data = (
        {key: text for key, text in configmap.texts(part).items() if chosen in {key, None}}
        for part in ("data", "binaryData")
    )
    if chosen is None:  # its error is made now, so that its many keys need not stay in memory
        spec = read_configmap(name, data, binary_data)
        return lambda: FileSpec(file, spec, name, namespace, line, keeps_lines)
    return functools.cache(
        lambda: FileSpec(
            file, read_configmap(name, data, binary_data), name, namespace, line, keeps_lines
        )
    )


def _repeated_keys(configmap: Manifest) -> Iterator[Located]:
    seen: set[str | None] = set()
    for key, _ in configmap.node("data").pairs() + configmap.node("binaryData").pairs():
        if key.text in seen and not key.is_merge_key:
            cause = f"key {key.describe()} is given twice, and the last one counts"
            line = configmap.line_of(key)
            yield Located(configmap.file, Diagnostic(line, f"ConfigMap {configmap.name}: {cause}"))
        seen.add(key.text)
