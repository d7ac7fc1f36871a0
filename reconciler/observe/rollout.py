"""Foresees whether KubeRay starts a new cluster, by computing its hash.

The cluster's own hash shows what it was made from, and so also checks the computation.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from reconciler.kube.resources import Json
from reconciler.model.rollout import Proposal, Rollout
from reconciler.model.snapshot import Role
from reconciler.observe.differences import differing_paths
from reconciler.observe.kuberay.applying import Application
from reconciler.observe.kuberay.hashing import GROUPS, HASH_ANNOTATION, digest, hashed
from reconciler.observe.kuberay.structs import NEWER_THAN_ALL, Structs, round_trip, version_of
from reconciler.rules.annotations import KUBERAY_VERSION
from reconciler.rules.base import dig
from reconciler.rules.holds import upgrades_incrementally
from reconciler.rules.shape import has_rolls_on

_UNKNOWN_ORIGIN = "The cluster's hash fits neither its own spec nor the live service's."
_UNKNOWN_FIELDS = "This KubeRay is newer than raydrift, and may or may not hash these fields."
_KEPT_FIELDS = "These fields were last set by hand, and the apply may keep or remove them."
_ALTERED = "The same manifest was applied before, and something such as a webhook altered it."
_NO_ROLL_SO_FAR = (
    "KubeRay has not rolled for the live service's last change. It may be stopped, or run with "
    "ENABLE_ZERO_DOWNTIME=false."
)


def rollout(application: Application, clusters: Mapping[Role, Json]) -> Proposal | None:
    """Predicts what KubeRay does after the apply. `clusters` are those that the status names."""
    newest = clusters.get(Role.PENDING) or clusters.get(Role.ACTIVE)
    version = version_of(_annotation(newest, KUBERAY_VERSION)) if newest else NEWER_THAN_ALL
    structs = Structs(version, with_defaults=not application.has_defaults)
    live, new = (_Config.of(each, structs) for each in (application.live, application.result))
    takes_back = version >= (1, 6) and upgrades_incrementally(application.result["spec"])
    if takes_back and new.digest == _annotation(clusters.get(Role.ACTIVE), HASH_ANNOTATION):
        return None  # it returns to the active cluster, and gives up the pending one
    origin, others = live.hashed, _Outcomes()
    if newest:
        own = hashed(newest.get("spec") or {}, structs)
        # Before 1.3, a pending cluster is judged by its spec.
        by_spec = version < (1, 3) and Role.PENDING in clusters
        recorded = digest(own) if by_spec else _annotation(newest, HASH_ANNOTATION)
        origin, others = _origin(recorded, own, live, new)
    proposal = new.after(origin)
    others += _other_outcomes(application, structs, origin, live, new)
    return _with_doubt(proposal, others)


_Outcomes = list[tuple[Proposal | None, str]]  # what else may happen, each with the reason


@dataclass(frozen=True, slots=True)
class _Config:
    hashed: Json
    rolls: bool

    @classmethod
    def of(cls, service: Json, structs: Structs) -> "_Config":
        return cls(hashed(_config_of(service), structs), has_rolls_on(service.get("spec") or {}))

    @property
    def digest(self) -> str:
        return digest(self.hashed)

    def with_groups(self, count: int) -> Json:
        """Returns the config with only its first `count` groups. Go leaves out an empty list."""
        cut = self.hashed | {GROUPS: self.hashed.get(GROUPS, [])[:count]}
        return {key: value for key, value in cut.items() if value or key != GROUPS}

    def after(self, origin: Json) -> Proposal | None:
        """What KubeRay does to a cluster that was made from `origin`."""
        if self.hashed == origin:
            return None
        if self.with_groups(len(origin.get(GROUPS, ()))) == origin:
            return Proposal(Rollout.APPEND)
        fields = tuple(differing_paths(origin, self.hashed))
        return Proposal(Rollout.ROLL if self.rolls else Rollout.BLOCKED, fields)


def _origin(recorded: str | None, own: Json, live: _Config, new: _Config) -> tuple[Json, _Outcomes]:
    """Finds the config that the cluster was made from. Its `own` spec may have changed since."""
    with_fewer_groups = new.with_groups(len(own.get(GROUPS, ())))
    for candidate in (live.hashed, own, new.hashed, with_fewer_groups):
        if digest(candidate) == recorded:
            return candidate, []
    others: _Outcomes = [(new.after(own), _UNKNOWN_ORIGIN)]
    if new.rolls and not live.rolls:  # with rolls off, both may have moved on
        others.append((Proposal(Rollout.ROLL), _UNKNOWN_ORIGIN))
    return live.hashed, others


def _other_outcomes(
    application: Application, structs: Structs, origin: Json, live: _Config, new: _Config
) -> Iterator[tuple[Proposal | None, str]]:
    if application.bare_result:
        yield _Config.of(application.bare_result, structs).after(origin), _KEPT_FIELDS
    if not _rolls(new.after(origin)):
        return
    known = Structs(structs.version, only_known=True)
    only_known = _Config(hashed(new.hashed, known), new.rolls)
    yield only_known.after(hashed(origin, known)), _UNKNOWN_FIELDS
    # What only the operator has altered leaves no doubt, since it hashes what is applied.
    last = application.last_manifest
    if last and live.hashed == origin != hashed(round_trip(_config_of(last)), structs):
        yield new.after(_Config.of(last, structs).hashed), _ALTERED
    strategy = dig(application.result, "spec", "upgradeStrategy", "type")
    if _rolls(live.after(origin)) and not strategy:
        yield None, _NO_ROLL_SO_FAR


def _with_doubt(proposal: Proposal | None, others: _Outcomes) -> Proposal | None:
    for other, doubt in others:
        if _rolls(other) != _rolls(proposal):
            roll = proposal if _rolls(proposal) else other
            return roll and replace(roll, doubt=doubt)
    return proposal


def _rolls(proposal: Proposal | None) -> bool:
    return proposal is not None and proposal.rollout is Rollout.ROLL


def _config_of(service: Json) -> Json:
    config = dig(service, "spec", "rayClusterConfig")
    return config if isinstance(config, dict) else {}


def _annotation(cluster: Json | None, key: str) -> str | None:
    text: str | None = dig(cluster, "metadata", "annotations", key)
    return text
