"""Finds and checks the desired specs in files: bare specs, manifests or `helm template` output."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from reconciler.model.counts import CRD_DEFAULTS, Field
from reconciler.model.desired import DesiredGroup, Remark, Settings, Spec
from reconciler.spec.annotations import ENABLED, PREFIX, read_settings
from reconciler.spec.configmap import SPEC_KEY, read_configmap, spec_key
from reconciler.spec.document import DocumentError, Node, normalise, parse_documents
from reconciler.spec.reader import GROUPS_KEY, NAME_KEY, read_spec
from reconciler.text import printable, quote

_FIRST_CONTENT = re.compile(r"(?m)^( *)(?!---|%)([^\s#])")
_LOOKS_LIKE_SPEC = re.compile(r'(?im)\A\s*\{\s*"worker[-_]?group|^worker[-_]?group\w*:')
_DOCUMENT_START = re.compile(r"(?m)^(?=---(?:\s|$))")


@dataclass(frozen=True, slots=True)
class FoundSpec:
    file: str
    configmap: str | None
    namespace: str | None
    spec: Spec


@dataclass(slots=True)
class Verdict:
    """Remarks are paired with their file, and count lines from its top."""

    specs: list[FoundSpec] = field(default_factory=list)
    errors: list[tuple[str, Remark]] = field(default_factory=list)
    warnings: list[tuple[str, Remark]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Manifest:
    file: str
    root: Node
    offset: int  # lines of the file above this document

    def node(self, *path: str) -> Node:
        return _descend(self.root, *path)

    def text(self, *path: str) -> str | None:
        return self.node(*path).text or None

    def texts(self, *path: str) -> dict[str, str]:
        return {key: value.text or "" for key, value in _values(self.node(*path)).items()}

    def remark(self, node: Node, cause: str) -> tuple[str, Remark]:
        return self.file, Remark((node.line or self.root.line) + self.offset, cause)

    @property
    def name(self) -> str:
        return printable(self.text("metadata", "name") or "(unnamed)")

    @property
    def namespace(self) -> str | None:
        return self.text("metadata", "namespace")

    @property
    def settings(self) -> Settings:
        return read_settings(
            self.name, self.texts("metadata", "annotations"), self.texts("metadata", "labels")
        )

    @property
    def labelled(self) -> bool:
        return self.text("metadata", "labels", ENABLED) == "true"


def check_files(files: Mapping[str, str]) -> Verdict:
    verdict = Verdict()
    manifests: list[_Manifest] = []
    for file, raw in files.items():
        text = normalise(raw)
        if _has_manifests(text):
            manifests += _manifests(file, text, verdict)
        else:
            _record(verdict, FoundSpec(file, None, None, read_spec(raw, file)), None, 0)
    services = [m for m in manifests if m.text("kind") == "RayService" and _opts_in(m)]
    configmaps = [m for m in manifests if m.text("kind") == "ConfigMap"]
    for configmap in configmaps:
        users = [service for service in services if _uses(service, configmap)]
        if users or len(manifests) == 1 or _holds_spec(configmap):
            _check_configmap(configmap, users, verdict)
    for service in services:
        _check_service(service, configmaps, verdict)
    if not (verdict.specs or verdict.errors or services):
        cause = f"no desired spec found; a ConfigMap needs the key {SPEC_KEY} or label {ENABLED}"
        verdict.errors += [(file, Remark(None, cause)) for file in files]
    return verdict


def _has_manifests(text: str) -> bool:
    """Judged from the text, because a file that does not parse needs the right message too."""
    first = _FIRST_CONTENT.search(text)
    if first is None or _LOOKS_LIKE_SPEC.search(text):
        return False
    margin = r"[{,]\s*" if first[2] == "{" else f"^(?:{first[1]})?"
    return re.search(margin + r"""["']?(apiVersion|kind)["']? *:""", text, re.MULTILINE) is not None


def _manifests(file: str, text: str, verdict: Verdict) -> Iterator[_Manifest]:
    """Documents are parsed one by one, so that a broken one does not hide the next."""
    offset = 0
    for part in _DOCUMENT_START.split(re.sub(r"(?m)^%YAML .*$", "", text)):
        try:
            for root in parse_documents(part):
                for node in _descend(root, "items").children or [root]:
                    yield _Manifest(file, node, offset)
        except DocumentError as error:
            verdict.errors.append((file, Remark((error.remark.line or 1) + offset, str(error))))
        offset += part.count("\n")


def _values(mapping: Node) -> dict[str, Node]:
    values: dict[str, Node] = {}
    for key, value in mapping.pairs():
        if key.is_merge_key:
            for source in value.children if value.is_list else [value]:
                values = _values(source) | values
        else:
            values[key.text or ""] = value
    return values


def _descend(node: Node, *path: str) -> Node:
    for key in path:
        node = _values(node).get(key) or Node(line=0, text="")
    return node


def _opts_in(service: _Manifest) -> bool:
    annotations = service.texts("metadata", "annotations")
    return service.labelled or any(key.startswith(PREFIX) for key in annotations)


def _uses(service: _Manifest, configmap: _Manifest) -> bool:
    namespaces = {service.namespace, configmap.namespace} - {None}
    settings = service.settings
    return settings.needs_configmap and settings.configmap == configmap.name and len(namespaces) < 2


def _holds_spec(configmap: _Manifest) -> bool:
    data = configmap.texts("data") | configmap.texts("binaryData")
    return (
        configmap.labelled or SPEC_KEY in data or any(map(_LOOKS_LIKE_SPEC.search, data.values()))
    )


def _check_configmap(configmap: _Manifest, users: list[_Manifest], verdict: Verdict) -> None:
    pairs = configmap.node("data").pairs() + configmap.node("binaryData").pairs()
    seen: set[str | None] = set()
    errors_before = len(verdict.errors)
    for key, value in pairs:
        prefix = f"ConfigMap {configmap.name}: key {key.describe()}"
        if key.text in seen:
            verdict.errors.append(configmap.remark(key, f"{prefix} is given twice"))
        elif value.text is None:
            verdict.errors.append(configmap.remark(key, f'{prefix} must hold text: add "|"'))
        seen.add(key.text)
    if len(verdict.errors) > errors_before:
        return
    data, binary_data = configmap.texts("data"), configmap.texts("binaryData")
    spec = read_configmap(configmap.name, data, binary_data)
    unknown = [
        Remark(group.line, f"RayService {service.name} has no group {quote(group.name)}")
        for service in users
        for group in spec.groups
        if group.name not in _group_names(service)
    ]
    if unknown:
        spec = Spec(spec.origin, errors=tuple(unknown), warnings=spec.warnings)
    chosen = spec_key([*data, *binary_data])
    holder = next((value for key, value in pairs if key.text == chosen), configmap.root)
    found = FoundSpec(configmap.file, configmap.name, configmap.namespace, spec)
    _record(verdict, found, holder, configmap.offset)


def _group_names(service: _Manifest) -> set[str | None]:
    groups = service.node("spec", "rayClusterConfig", GROUPS_KEY).children
    return {_descend(group, NAME_KEY).text for group in groups}


def _check_service(service: _Manifest, configmaps: list[_Manifest], verdict: Verdict) -> None:
    settings, where = service.settings, service.node("metadata", "annotations")
    prefix = f"RayService {service.name}"
    verdict.errors += [service.remark(where, f"{prefix}: {error}") for error in settings.errors]
    if settings.needs_configmap and not any(_uses(service, other) for other in configmaps):
        cause = f"{prefix}: its ConfigMap {settings.configmap} is not in these files"
        verdict.warnings.append(service.remark(service.root, cause))


def _record(verdict: Verdict, found: FoundSpec, holder: Node | None, offset: int) -> None:
    """`holder` is the ConfigMap value with the spec in it, if the spec is not the whole file."""

    def locate(remark: Remark) -> tuple[str, Remark]:
        if holder is None:
            return found.file, remark
        if holder.style == "|":  # the only style that keeps each line on a line of the file
            line = holder.line + offset + (remark.line or 0)
            return found.file, Remark(line, f"ConfigMap {found.configmap}: {remark.cause}")
        return found.file, Remark(holder.line + offset, remark.at(found.spec.origin))

    clamped = [remark for group in found.spec.groups if (remark := _clamp_warning(group))]
    verdict.specs.append(found)
    verdict.errors += map(locate, found.spec.errors)
    verdict.warnings += map(locate, (*found.spec.warnings, *clamped))


def _clamp_warning(group: DesiredGroup) -> Remark | None:
    """Only a warning: whether it is an error depends on the live cluster."""
    counts = CRD_DEFAULTS.merged(group.counts)
    if Field.REPLICAS not in group.counts or counts.size == counts.replicas:
        return None
    return Remark(
        group.line,
        f"replicas {counts.replicas} of group {quote(group.name)} is outside its bounds, "
        "which is invalid unless the cluster autoscales",
    )
