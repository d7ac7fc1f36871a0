"""The verdict that a run would reach on some files, by the run's own checks and findings.

Each RayService is given the cluster that KubeRay would make from it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from reconciler.base.text import quote
from reconciler.model.counts import CRD_DEFAULTS, Field
from reconciler.model.desired import Diagnostic, Spec
from reconciler.model.plan import FindingKind
from reconciler.model.snapshot import Cluster, Role, Service, Snapshot
from reconciler.observe.files import service_from
from reconciler.plan.checks import layouts_of, spec_errors, spec_warnings
from reconciler.plan.findings.clusters import find_problems, unknown_groups
from reconciler.rules.annotations import ENABLED
from reconciler.spec.annotations import is_object_name
from reconciler.spec.configmap import SPEC_KEY
from reconciler.spec.desired import desired_spec
from reconciler.spec.inventory import FileConfigMap, FileService, FileSpec, Inventory, Located
from reconciler.spec.pairing import ANY_NAMESPACE, namespaces_for, ties
from reconciler.spec.renamed import MOST_NAMED, ConfigMapNames, is_generated, renaming_advice


@dataclass(frozen=True, slots=True)
class CheckedSpec:
    file: str
    namespace: str | None
    spec: Spec  # with its errors beside any RayService that uses it
    configmap: str | None = None
    service: str | None = None  # the RayService whose own counts these are


@dataclass(slots=True)
class Verdict:
    specs: list[CheckedSpec] = field(default_factory=list)
    errors: list[Located] = field(default_factory=list)
    warnings: list[Located] = field(default_factory=list)


_Services = dict[FileService, Service]  # each manifest, decoded


def judge(inventory: Inventory) -> Verdict:
    verdict = Verdict(errors=[*inventory.errors], warnings=[*inventory.warnings])
    services = {found: service_from(found, "") for found in inventory.services}
    managed = [found for found in services if found.opts_in]
    users = _users_of_configmaps(services, inventory.configmaps, verdict)
    served = {found for each in users.values() for found in each}
    lacking = {f: services[f] for f in managed if services[f].configmap and f not in served}

    for bare in inventory.bare_specs:
        _check_spec(bare, {}, verdict)
    alone = inventory.manifests == 1 and not inventory.bare_specs
    for configmap in inventory.configmaps:
        if configmap in users or configmap.looks_like_spec or alone:
            _check_spec(configmap.read(), users.get(configmap, {}), verdict)
        elif configmap.labelled and (lacking or not managed):  # else it is a common label
            cause = f"ConfigMap {configmap.name} has the label {ENABLED}, but no key {SPEC_KEY}"
            verdict.warnings.append(Located(configmap.file, Diagnostic(configmap.line, cause)))
    for found, service in services.items():
        _check_service(found, service, verdict)
    spare = [each for each in inventory.configmaps if each.looks_like_spec and each not in users]
    _report_missing(lacking, spare, verdict)
    verdict.warnings += _repeats(inventory, users)
    if not (verdict.specs or verdict.errors or managed):
        cause = f"no desired spec found; a ConfigMap needs the key {SPEC_KEY}"
        verdict.errors += [Located(file, Diagnostic(None, cause)) for file in inventory.files]
    return Verdict(
        verdict.specs, [*dict.fromkeys(verdict.errors)], [*dict.fromkeys(verdict.warnings)]
    )


def _users_of_configmaps(
    services: _Services, configmaps: list[FileConfigMap], verdict: Verdict
) -> dict[FileConfigMap, _Services]:
    wanted = {
        found: service.configmap.name
        for found, service in services.items()
        if service.configmap and (found.opts_in or not found.opts_out)
    }
    users: dict[FileConfigMap, _Services] = {}
    for tie in ties(wanted, configmaps):
        for found, configmap in tie.pairs():
            if found.opts_in or configmap.looks_like_spec:
                users.setdefault(configmap, {})[found] = services[found]
        if tie.is_crowded:
            cause = (
                f"it is one of {len(tie.services)} services that may use any of "
                f"{len(tie.configmaps)} ConfigMaps {tie.configmaps[0].name}, so not every pair is "
                "checked; give each pair a namespace, file or folder of its own"
            )
            verdict.warnings.append(tie.services[0].locate(Diagnostic(None, cause)))
    return users


def _check_spec(found: FileSpec, users: _Services, verdict: Verdict) -> None:
    spec = found.spec
    errors, warnings = [*spec.errors], [*spec.warnings]
    for user, service in users.items():
        if spec.errors or user.errors:
            continue
        its_errors, its_warnings = _as_a_run_would(service, spec)
        warnings += its_warnings
        if user.opts_in:
            errors += its_errors
        else:
            later = f" (an error once RayService {user.name} is managed)"
            warnings += (replace(error, cause=error.cause + later) for error in its_errors)
    if not users:
        warnings += _outside_own_bounds(spec)
    checked = CheckedSpec(found.file, found.namespace, _with_errors(errors, spec), found.configmap)
    verdict.specs.append(checked)
    verdict.errors += map(found.locate, errors)
    verdict.warnings += map(found.locate, warnings)


def _check_service(found: FileService, service: Service, verdict: Verdict) -> None:
    if (label := found.labels.get(ENABLED, "true")) not in {"true", "false"}:
        cause = f'the label {ENABLED} is {quote(label)}, but only "true" opts in'
        verdict.warnings.append(found.locate(Diagnostic(None, cause)))
    if not found.opts_in:
        return
    if not is_object_name(found.name):
        cause = "the API server takes no such name"
        verdict.warnings.append(found.locate(Diagnostic(None, cause)))
    unclear = (Diagnostic(found.annotations_line, cause) for cause in service.settings.errors)
    refusals = [*found.errors, *unclear]
    verdict.errors += map(found.locate, refusals)
    verdict.warnings += map(found.locate, found.warnings)
    if refusals or service.configmap:
        return
    spec = desired_spec(service, lambda _key: None)
    groups = (replace(group, line=found.group_lines.get(group.name)) for group in spec.groups)
    spec = replace(spec, groups=tuple(groups))
    errors, warnings = _as_a_run_would(service, spec)
    checked = CheckedSpec(
        found.file, found.namespace, _with_errors(errors, spec), service=found.name
    )
    verdict.specs.append(checked)
    verdict.errors += map(found.locate, errors)
    verdict.warnings += map(found.locate, warnings)


def _with_errors(errors: list[Diagnostic], spec: Spec) -> Spec:
    return replace(spec, groups=(), errors=tuple(errors)) if errors else spec


def _as_a_run_would(service: Service, spec: Spec) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """Returns the errors that a run would find, and its warnings together with its findings."""
    layouts, now = layouts_of(Snapshot(service, (), spec)), datetime.now(UTC)
    cluster = Cluster(service.key, "", now, service.layout, owner_uids=(service.uid,))
    snapshot = Snapshot(replace(service, named=((Role.ACTIVE, cluster.name),)), (cluster,), spec)
    errors = [*spec_errors(spec, layouts), *unknown_groups(snapshot, spec)]
    findings = (
        Diagnostic(None, f"{each.kind} (RayService {service.key.name}): {each.message}")
        for each in find_problems(snapshot, spec, now)
        if each.kind is not FindingKind.UNKNOWN_GROUP
    )
    return errors, [*spec_warnings(spec, layouts), *findings]


def _outside_own_bounds(spec: Spec) -> Iterator[Diagnostic]:
    """Warns of `replicas` outside its bounds. It is no error, since the service may autoscale."""
    for group in spec.groups:
        counts = CRD_DEFAULTS.merged(group.counts)
        if Field.REPLICAS in group.counts and counts.size != counts.replicas:
            yield Diagnostic(
                group.line,
                f"replicas {counts.replicas} of group {quote(group.name)} is outside its bounds, "
                "which is invalid unless the cluster autoscales",
            )


def _report_missing(lacking: _Services, spare: list[FileConfigMap], verdict: Verdict) -> None:
    names: dict[str | None, list[str]] = defaultdict(list)
    for configmap in spare if lacking else ():
        for namespace in (configmap.namespace, ANY_NAMESPACE):
            names[namespace].append(configmap.name)
    indexes = {namespace: ConfigMapNames(each) for namespace, each in names.items()}
    for user, service in lacking.items():
        near = (indexes[each] for each in namespaces_for(user) if each in indexes)
        found = [index.renamings(service) for index in near]
        cause = f"its ConfigMap {service.settings.configmap} is not in these files"
        if first := sorted({name for each in found for name in each[:MOST_NAMED]}):
            cause += f"; {renaming_advice(first)}"
        certain = any(is_generated(name) for each in found for name in each)
        located = user.locate(Diagnostic(None, cause))
        (verdict.errors if certain else verdict.warnings).append(located)


def _repeats(inventory: Inventory, used: Iterable[FileConfigMap]) -> Iterator[Located]:
    """Warns of two objects with one name in a file, since only the last takes effect."""
    relevant = {*used, *(each for each in inventory.configmaps if each.looks_like_spec)}
    objects: list[tuple[str, FileService | FileConfigMap]] = [
        *(("RayService", each) for each in inventory.services if each.opts_in),
        *(("ConfigMap", each) for each in inventory.configmaps if each in relevant),
    ]
    lines: dict[tuple[str, str, str | None, str], int] = {}
    for kind, each in objects:
        key = (each.file, kind, each.namespace, each.name)
        if key in lines:
            cause = f"{kind} {each.name} is given twice, and replaces the one on line {lines[key]}"
            yield Located(each.file, Diagnostic(each.line, cause))
        lines[key] = each.line
