"""Which of many services `adopt` takes on, and the ConfigMaps that they get."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from reconciler.base.text import quote
from reconciler.model.configmap import Contents
from reconciler.model.desired import DesiredGroup, Source
from reconciler.model.snapshot import Key, Service, Snapshot
from reconciler.plan.adopt.existing import reasons_to_keep
from reconciler.plan.adopt.service import (
    drift_from_own_counts,
    plan_adoption,
    why_own_counts_cannot_rule,
)
from reconciler.rules.annotations import CONFIGMAP, ENABLED
from reconciler.spec.annotations import is_object_name
from reconciler.spec.configmap import SPEC_KEY
from reconciler.spec.renamed import ConfigMapNames, renaming_advice
from reconciler.spec.writer import spec_line

Groups = tuple[DesiredGroup, ...]


@dataclass(slots=True)
class Onboarding:
    configmaps: dict[Key, Groups] = field(default_factory=dict)
    adopted: list[Service] = field(default_factory=list)
    managed: int = 0  # the services that were passed over because they need nothing
    notes: list[tuple[Key, str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def plan_onboarding(  # noqa: PLR0913 - what was read, and the command's options
    snapshots: Collection[Snapshot],
    configmaps: Iterable[Key],
    contents: Mapping[Key, Contents],
    named: Collection[Key] | None,
    source: Source,
    *,
    allow_drift: bool = False,
) -> Onboarding:
    """Decides which services to adopt. A spec is replaced only for a service that is `named`.

    `configmaps` are all that exist, and `contents` has those that a named service would replace.
    """
    names: dict[str, list[str]] = {each.service.key.namespace: [] for each in snapshots}
    for key in configmaps:
        names.setdefault(key.namespace, []).append(key.name)
    existing = {namespace: ConfigMapNames(its) for namespace, its in names.items()}
    result = Onboarding()
    sharing: dict[Key, list[tuple[Service, Groups]]] = defaultdict(list)
    for snapshot in sorted(snapshots, key=lambda each: each.service.key):
        service = snapshot.service
        here = existing[service.key.namespace]
        if _pass_over(service, here, result) if named is None else service.key not in named:
            continue
        key = Key(service.key.namespace, service.settings.configmap)
        if foreign := _foreign_cluster(snapshot):
            result.problems.append(
                f"RayService {service.key} is not adopted: it does not own RayCluster {foreign}, "
                "so no run would patch that. Correct the cluster's ownerReferences first."
            )
        elif source is Source.RAYSERVICE:
            _adopt_own_counts(snapshot, here, result, allow_drift=allow_drift)
        elif groups := _adopt(snapshot, here, contents.get(key), result, named=named is not None):
            sharing[key].append((service, groups))
    _share_configmaps(sharing, snapshots, existing, result)
    return result


def _share_configmaps(
    sharing: Mapping[Key, list[tuple[Service, Groups]]],
    snapshots: Collection[Snapshot],
    existing: Mapping[str, ConfigMapNames],
    result: Onboarding,
) -> None:
    """Adopts the services that share a ConfigMap, if they all have the same counts."""
    adopting = {service.key for users in sharing.values() for service, _ in users}
    bystanders: dict[Key | None, list[Snapshot]] = defaultdict(list)
    for snapshot in snapshots:
        if snapshot.service.key not in adopting:
            bystanders[snapshot.service.configmap].append(snapshot)
    for key, users in sharing.items():
        others = [
            (each.service, plan_adoption(each).groups)
            for each in bystanders[key]
            if each.service.enabled_label == "true" or key.name in existing[key.namespace]
        ]
        if all(groups == users[0][1] for _, groups in (*users, *others)):
            result.configmaps[key] = users[0][1]
            result.adopted += (service for service, _ in users)
        else:
            result.problems.append(
                f"{' and '.join(str(service.key) for service, _ in (*users, *others))} share "
                f"ConfigMap {key.name}, but their live counts differ; give each its own."
            )


def _foreign_cluster(snapshot: Snapshot) -> str | None:
    named = (snapshot.cluster(name) for _, name in snapshot.service.named)
    return next((each.name for each in named if each and not snapshot.owns(each)), None)


def _pass_over(service: Service, existing: ConfigMapNames, result: Onboarding) -> bool:
    """Whether to skip the service. Notes the reason, unless the service is managed already."""
    has_counts = _has_counts(service, existing)
    if service.enabled_label not in {None, "true"}:
        why = f"its label {ENABLED} is {quote(service.enabled_label or '')}"
    elif service.enabled_label and (renamed := _renamed(service, existing)):
        why = f"its ConfigMap is missing, but {renaming_advice(renamed)}"
    elif has_counts and service.enabled_label:
        result.managed += 1
        return True
    elif has_counts:
        why = f"{has_counts}. Label it {ENABLED}=true to keep those counts"
    elif not service.layout.groups:
        result.notes.append((service.key, "Passed over, because it has no worker group."))
        return True
    else:
        return False
    result.notes.append((service.key, f"Passed over, because {why}. Name it to adopt it anyway."))
    return True


def _has_counts(service: Service, existing: ConfigMapNames) -> str | None:
    """Says, in a clause, where the service already has desired counts."""
    if service.settings.source is Source.RAYSERVICE:
        return "it takes its counts from its own spec"
    if service.settings.configmap in existing:
        return f"ConfigMap {service.settings.configmap} exists"
    if renamed := existing.renamings(service):
        return f"Kustomize may have renamed its ConfigMap to {renamed[0]}"
    return None


def _renamed(service: Service, existing: ConfigMapNames) -> list[str]:
    lacks_it = service.configmap and service.configmap.name not in existing
    return existing.renamings(service) if lacks_it else []


def _adopt_own_counts(
    snapshot: Snapshot, existing: ConfigMapNames, result: Onboarding, *, allow_drift: bool
) -> None:
    service, settings = snapshot.service, snapshot.service.settings
    if obstacle := why_own_counts_cannot_rule(snapshot):
        result.problems.append(f"RayService {service.key} is not adopted: {obstacle}.")
        return
    drift = drift_from_own_counts(snapshot)
    if drift and not allow_drift:
        result.problems.append(
            f"RayService {service.key} is not adopted: a run would change {drift[0]}. First give "
            "the RayService the live counts, or pass --allow-drift to have them changed."
        )
        return
    result.adopted.append(service)
    result.notes += (
        (service.key, f"Unless a hold or a limit stops it, the next run will change {each}.")
        for each in drift
    )
    if settings.source is Source.CONFIGMAP and settings.configmap in existing:
        note = f"ConfigMap {settings.configmap} will no longer count, even if it has other numbers."
        result.notes.append((service.key, note))


def _adopt(
    snapshot: Snapshot,
    existing: ConfigMapNames,
    replaced: Contents | None,
    result: Onboarding,
    *,
    named: bool,
) -> Groups:
    service, settings = snapshot.service, snapshot.service.settings
    errors = settings.errors
    if not is_object_name(settings.configmap):
        errors += ("its name is too long for a ConfigMap's; name one in an annotation",)
    if errors:
        result.problems.append(f"Correct RayService {service.key} first: {'; '.join(errors)}.")
        return ()
    adoption = plan_adoption(snapshot)
    notes = list(adoption.notes)
    if not adoption.groups:
        result.problems.append(" ".join([f"{service.key} has no group to manage.", *notes]))
        return ()
    in_use = service.enabled_label == "true" and service.configmap is not None
    if replaced and (reasons := list(reasons_to_keep(replaced, in_use=in_use))):
        result.problems.append(
            f"RayService {service.key} is not adopted, because ConfigMap {settings.configmap} "
            f"exists and cannot safely be replaced: {'; '.join(reasons)}. Name another ConfigMap "
            f"in the service's annotation {CONFIGMAP}, or use --source rayservice. If this one is "
            f"meant to hold the spec, set its key {SPEC_KEY} yourself: {spec_line(adoption.groups)}"
        )
        return ()
    if replaced:
        notes.append(f"ConfigMap {settings.configmap} exists; applying this replaces its spec.")
    elif named and (has_counts := _has_counts(service, existing)):
        notes.append(f"This ConfigMap takes over, although {has_counts}.")
    if settings.overrides:
        notes.append("It has an override, whose counts this may make permanent.")
    result.notes += ((service.key, note) for note in notes)
    return adoption.groups
