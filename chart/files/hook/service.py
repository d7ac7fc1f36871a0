"""One reading of a RayService and its clusters, and how they differ from the desired counts."""

from __future__ import annotations

from datetime import datetime, timezone

from hook.api import ray_path
from hook.move import Move, counts_of
from hook.report import InvalidError
from hook.run import Run
from hook.settings import Override, desired_counts, read_settings, replacements
from reconciler.rules.annotations import (
    CLUSTER_LIMITS,
    OVERRIDE,
    PAUSED_UNTIL,
    SCALE_DOWN,
    SOURCE,
    past_their_limits,
)
from reconciler.rules.base import Json, dig
from reconciler.rules.holds import controls_of
from reconciler.rules.times import is_in_force


def name_of(resource: Json) -> str:
    return str(resource["metadata"]["name"])


class Service:
    def __init__(self, run: Run, given: Json) -> None:
        self.run, self.api, self.namespace = run, run.api, given["namespace"]
        self.where = {"namespace": self.namespace, "service": given["name"]}
        self.notes: list[Json] = []  # logged for the last reading only
        raw = self.api.get(ray_path(self.namespace, "rayservices", given["name"]))
        policy = raw and run.policy_for(raw["metadata"])
        if not (raw and policy) or "deletionTimestamp" in raw["metadata"]:
            raise InvalidError("There is no such RayService, or it does not match the selector.")
        self.meta, self.spec, self.policy = raw["metadata"], raw["spec"], policy
        self.controls, self.now = controls_of(raw), datetime.now(timezone.utc)
        self.settings = read_settings(self.meta)
        self.overrides: dict[str, Override] = self.settings.get(OVERRIDE, {})
        self.desired = desired_counts(raw, self.settings, given)
        self.scale_down = self.settings.get(SCALE_DOWN, policy["scale_down"])
        self.own = {
            g["groupName"]: g for g in self.spec["rayClusterConfig"].get("workerGroupSpecs", ())
        }
        self.roles: dict[str, str] = {}  # by the cluster's name
        for role in ("active", "pending"):
            if name := dig(raw, "status", f"{role}ServiceStatus", "rayClusterName"):
                self.roles.setdefault(name, role)
        self.clusters = [cluster for name in self.roles if (cluster := self.own_cluster(name))]
        if self.scale_down == "any" and any(map(replacements, self.clusters)):
            self.scale_down = "idle-first"  # KubeRay must not take a busy worker for a spare
        if not self.roles:
            self.note("left alone", "The service's status names no cluster yet.")

    def note(self, event: str, message: str, **fields: str) -> None:
        self.notes.append({"event": event, **self.where, **fields, "message": message})

    def own_cluster(self, name: str) -> Json | None:
        cluster = self.api.get(ray_path(self.namespace, "rayclusters", name))
        meta = cluster["metadata"] if cluster else {}
        owned = any(each["uid"] == self.meta["uid"] for each in meta.get("ownerReferences", ()))
        if owned and "deletionTimestamp" not in meta:
            for cause in past_their_limits(meta.get("annotations", {}), CLUSTER_LIMITS).values():
                raise InvalidError(f"RayCluster {name}: {cause}; remove it.")
            return cluster
        why = "does not exist yet, is being deleted, or is not this service's"
        self.note("left alone", f"RayCluster {name} {why}.", cluster=name)
        return None

    def unknown_groups(self) -> set[str]:
        live = (g for each in self.clusters for g in each["spec"].get("workerGroupSpecs", ()))
        return set(self.desired).difference(self.own, (group["groupName"] for group in live))

    def is_overridden(self, group: str) -> bool:
        return group in self.overrides and is_in_force(self.overrides[group].until, self.now)

    @property
    def is_paused(self) -> bool:
        return is_in_force(self.settings.get(PAUSED_UNTIL), self.now)

    def compare(self, holder: str, spec: Json, records: Json, usual: Json) -> list[Move]:
        """`usual` has the counts without spares, of the groups whose replacement is over."""
        autoscaling, moves = bool(spec.get("enableInTreeAutoscaling")), []
        groups = spec.get("workerGroupSpecs") or []
        for position, group in enumerate(groups):
            name = group["groupName"]
            where = f"Group {name!r} on {holder}"
            if name not in self.desired and not usual.get(name):
                continue
            size = self.overrides[name].replicas if name in self.overrides else None
            size = dig(records, name, "written", "minReplicas") or size
            if self.is_overridden(name):
                self.note("left alone", f"{where} has an override. `raydrift resume` ends it.")
                continue
            wanted = {
                f: n
                for f, n in self.desired.get(name, {}).items()
                if f != "replicas" or not autoscaling
            }
            target = counts_of({**group, **(usual.get(name) or {}), **wanted})
            strict = "replicas" in wanted and self.settings.get(SOURCE) != "rayservice"
            if sum(each["groupName"] == name for each in groups) > 1:
                raise InvalidError(f"{where} exists twice.")
            if target.minimum > target.maximum or (strict and target.size != target.replicas):
                if not autoscaling or "minReplicas" in wanted or target.minimum != size:
                    raise InvalidError(f"{where} would have counts out of order: {target}.")
                self.note(
                    "left alone",
                    f"{where} has its minimum from an ended override, which only `raydrift run` "
                    "takes back. Or give minReplicas in `services`.",
                )
            elif target != counts_of(group):
                moves.append(Move(position, group, autoscaling, target, bool(usual.get(name))))
        return moves
