"""Checks the desired specs in files: bare specs, manifests or `helm template` output.

One pass keeps a few facts of each RayService, and where the ConfigMaps are. A second checks those.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from reconciler.model.counts import CRD_DEFAULTS, Field
from reconciler.model.desired import DesiredGroup, Diagnostic, Settings, Spec
from reconciler.spec.annotations import ENABLED, PREFIX, read_settings
from reconciler.spec.configmap import SPEC_KEY, read_configmap, spec_key
from reconciler.spec.document import DocumentError, Node, normalise
from reconciler.spec.manifests import (
    LOOKS_LIKE_SPEC,
    Document,
    Manifest,
    descend,
    documents,
    has_manifests,
)
from reconciler.spec.reader import GROUPS_KEY, NAME_KEY, read_spec
from reconciler.text import quote


@dataclass(frozen=True, slots=True)
class FoundSpec:
    file: str
    configmap: str | None
    namespace: str | None
    spec: Spec


@dataclass(slots=True)
class Verdict:
    """Diagnostics are paired with their file, and count lines from its top."""

    specs: list[FoundSpec] = field(default_factory=list)
    errors: list[tuple[str, Diagnostic]] = field(default_factory=list)
    warnings: list[tuple[str, Diagnostic]] = field(default_factory=list)


@dataclass(frozen=True, slots=True, eq=False)
class _Service:
    file: str
    line: int
    annotations_line: int
    name: str
    settings: Settings
    groups: frozenset[str | None]


class _Inventory:
    def __init__(self) -> None:
        self.manifests = 0
        self.services: list[_Service] = []
        self.with_configmaps: list[Document] = []
        self._users: dict[str, dict[str | None, list[_Service]]] = defaultdict(dict)

    def add(self, document: Document) -> None:
        for manifest in document.manifests():
            self.manifests += 1
            kind = manifest.text("kind")
            if kind == "RayService" and _opts_in(manifest):
                self.services.append(service := _service(manifest))
                if service.settings.needs_configmap:
                    by_namespace = self._users[service.settings.configmap]
                    by_namespace.setdefault(manifest.namespace, []).append(service)
            elif kind == "ConfigMap" and self.with_configmaps[-1:] != [document]:
                self.with_configmaps.append(document)

    def configmaps(self) -> Iterator[Manifest]:
        for document in self.with_configmaps:
            with suppress(DocumentError):  # the first pass has reported it
                yield from (m for m in document.manifests() if m.text("kind") == "ConfigMap")

    def users_of(self, configmap: Manifest) -> list[_Service]:
        """A manifest without a namespace may end up in any."""
        by_namespace = self._users.get(configmap.name, {})
        namespaces = (configmap.namespace, None) if configmap.namespace else by_namespace
        return [service for each in namespaces for service in by_namespace.get(each, ())]


def check_files(files: Mapping[str, str]) -> Verdict:
    verdict, inventory = Verdict(), _Inventory()
    for file, raw in files.items():
        text = normalise(raw)
        if not has_manifests(text):
            _record(verdict, FoundSpec(file, None, None, read_spec(raw, file)), None, 0)
            continue
        for document in documents(file, text):
            try:
                inventory.add(document)
            except DocumentError as error:
                verdict.errors.append((file, error.diagnostic))
    served: set[_Service] = set()
    for configmap in inventory.configmaps():
        served.update(users := inventory.users_of(configmap))
        if users or inventory.manifests == 1 or _holds_spec(configmap):
            _check_configmap(configmap, users, verdict)
    for service in inventory.services:
        _check_service(service, verdict, has_configmap=service in served)
    if not (verdict.specs or verdict.errors or inventory.services):
        cause = f"no desired spec found; a ConfigMap needs the key {SPEC_KEY} or label {ENABLED}"
        verdict.errors += [(file, Diagnostic(None, cause)) for file in files]
    return verdict


def _is_labelled(manifest: Manifest) -> bool:
    return manifest.text("metadata", "labels", ENABLED) == "true"


def _opts_in(service: Manifest) -> bool:
    annotations = service.texts("metadata", "annotations")
    return _is_labelled(service) or any(key.startswith(PREFIX) for key in annotations)


def _service(manifest: Manifest) -> _Service:
    annotations, labels = (manifest.texts("metadata", key) for key in ("annotations", "labels"))
    groups = manifest.node("spec", "rayClusterConfig", GROUPS_KEY).children
    return _Service(
        manifest.document.file,
        manifest.line_of(manifest.root),
        manifest.line_of(manifest.node("metadata", "annotations")),
        manifest.name,
        read_settings(manifest.name, annotations, labels),
        frozenset(descend(group, NAME_KEY).text for group in groups),
    )


def _holds_spec(configmap: Manifest) -> bool:
    data = configmap.texts("data") | configmap.texts("binaryData")
    resembles = SPEC_KEY in data or any(map(LOOKS_LIKE_SPEC.search, data.values()))
    return resembles or _is_labelled(configmap)


def _check_configmap(configmap: Manifest, users: list[_Service], verdict: Verdict) -> None:
    pairs = configmap.node("data").pairs() + configmap.node("binaryData").pairs()
    seen: set[str | None] = set()
    errors_before = len(verdict.errors)
    for key, value in pairs:
        prefix = f"ConfigMap {configmap.name}: key {key.describe()}"
        if key.text in seen:
            verdict.errors.append(configmap.diagnostic(key, f"{prefix} is given twice"))
        elif value.text is None:
            verdict.errors.append(configmap.diagnostic(key, f'{prefix} must hold text: add "|"'))
        seen.add(key.text)
    if len(verdict.errors) > errors_before:
        return
    data, binary_data = configmap.texts("data"), configmap.texts("binaryData")
    spec = read_configmap(configmap.name, data, binary_data)
    unknown = [
        Diagnostic(group.line, f"RayService {service.name} has no group {quote(group.name)}")
        for service in users
        for group in spec.groups
        if group.name not in service.groups
    ]
    if unknown:
        spec = Spec(spec.origin, errors=tuple(unknown), warnings=spec.warnings)
    chosen = spec_key([*data, *binary_data])
    holder = next((value for key, value in pairs if key.text == chosen), configmap.root)
    found = FoundSpec(configmap.document.file, configmap.name, configmap.namespace, spec)
    _record(verdict, found, holder, configmap.document.lines_above)


def _check_service(service: _Service, verdict: Verdict, *, has_configmap: bool) -> None:
    settings, prefix = service.settings, f"RayService {service.name}"
    for error in settings.errors:
        found = Diagnostic(service.annotations_line, f"{prefix}: {error}")
        verdict.errors.append((service.file, found))
    if settings.needs_configmap and not has_configmap:
        cause = f"{prefix}: its ConfigMap {settings.configmap} is not in these files"
        verdict.warnings.append((service.file, Diagnostic(service.line, cause)))


def _record(verdict: Verdict, found: FoundSpec, holder: Node | None, offset: int) -> None:
    """`holder` is the ConfigMap value with the spec in it, if the spec is not the whole file."""

    def locate(diagnostic: Diagnostic) -> tuple[str, Diagnostic]:
        if holder is None:
            return found.file, diagnostic
        if holder.style == "|":  # the only style that keeps each line on a line of the file
            line = holder.line + offset + (diagnostic.line or 0)
            return found.file, Diagnostic(line, f"ConfigMap {found.configmap}: {diagnostic.cause}")
        return found.file, Diagnostic(holder.line + offset, diagnostic.at(found.spec.origin))

    clamped = [diagnostic for group in found.spec.groups if (diagnostic := _clamp_warning(group))]
    verdict.specs.append(found)
    verdict.errors += map(locate, found.spec.errors)
    verdict.warnings += map(locate, (*found.spec.warnings, *clamped))


def _clamp_warning(group: DesiredGroup) -> Diagnostic | None:
    """Only a warning: whether it is an error depends on the live cluster."""
    counts = CRD_DEFAULTS.merged(group.counts)
    if Field.REPLICAS not in group.counts or counts.size == counts.replicas:
        return None
    return Diagnostic(
        group.line,
        f"replicas {counts.replicas} of group {quote(group.name)} is outside its bounds, "
        "which is invalid unless the cluster autoscales",
    )
