"""The patches and drains that follow from one reading of a service."""

from __future__ import annotations

import json

from hook.api import ray_path
from hook.graceful import ask_ray, spare_the_busy
from hook.holds import narrow, standstills, workers_over_limit
from hook.move import Move, counts_of
from hook.report import ApiError, InvalidError, log
from hook.service import Service, name_of
from hook.settings import owed, replacements, spare_counts
from reconciler.rules.annotations import OWED
from reconciler.rules.base import Json
from reconciler.rules.removal import DRAIN_MARK

OWED_PATH = "/metadata/annotations/" + OWED.replace("/", "~1")


def patch(service: Service) -> bool:
    """Patches the service's clusters that need it. Returns whether anything was written."""
    compared = compare(service)
    refusals, wrote = [], False
    for cluster, moves in compared:
        try:
            patched = bool(moves) and carry_out(service, cluster, narrow(service, cluster, moves))
            wrote |= patched or clear_ended_records(service, cluster)
        except ApiError as error:  # noqa: PERF203 - one cluster must not keep the other waiting
            refusals.append(error)
    if refusals:
        raise max(refusals, key=lambda error: error.transient)
    return wrote


def compare(service: Service) -> list[tuple[Json, list[Move]]]:
    """Returns each cluster with the moves that bring it to the desired counts.

    Counts that were set by hand during a pause may clash with a release. They do not fail it.
    """
    own = f"RayService {service.meta['name']}", service.spec["rayClusterConfig"]
    if not service.clusters:  # the counts must suit the one that is to come
        service.compare(*own, {}, {})

    def moves_of(cluster: Json) -> list[Move]:
        holder, usual = f"RayCluster {name_of(cluster)}", spare_counts(cluster, service.now)
        return service.compare(holder, cluster["spec"], owed(cluster), usual)

    try:
        return [(each, moves_of(each)) for each in service.clusters]
    except InvalidError as error:
        if not service.is_paused:
            raise
        service.compare(*own, {}, {})
        service.note("left alone", f"{error} Mend that before the pause ends.")
        return []


def carry_out(service: Service, cluster: Json, moves: list[Move]) -> bool:
    """Drains idle workers, or else patches the counts. Returns whether anything was written.

    After a drain, the next reading finds the drained workers empty.
    """
    drains = spare_the_busy(service, cluster, moves) if service.scale_down == "graceful" else {}
    if (workers := workers_over_limit(service, cluster, moves)) is not None:
        message = f"The patch would allow {workers} worker pods, above maxWorkers."
        service.note("held", message, cluster=name_of(cluster), reason="worker-limit")
        return False
    if not drains or service.run.dry_run:
        return write(service, cluster, moves)
    steps = []
    for move in moves:  # marks first, so that a later run knows, even if this one is killed
        if pods := [p.name for p in move.pods or () if p.name in drains.values()]:
            names = list(dict.fromkeys([*move.named, *(DRAIN_MARK + pod for pod in pods)]))
            steps.append(move.workers_to_delete_step(names))
    send(service, cluster, steps)
    log("info", "draining", **service.where, cluster=name_of(cluster), pods=[*drains.values()])
    refused = ask_ray(service, cluster, list(drains)).refused
    service.run.undrained -= {DRAIN_MARK + pod for pod in drains.values()}
    service.run.undrained |= {DRAIN_MARK + drains[node] for node in refused}
    return True


def write(service: Service, cluster: Json, moves: list[Move]) -> bool:
    dry_run, steps, lines = service.run.dry_run, [], list[Json]()
    for move in moves:
        path = f"/spec/workerGroupSpecs/{move.position}"
        for field, old, new in move.changes:
            steps.append({"op": "add", "path": f"{path}/{field}", "value": new})
            change = {"group": move.name, "field": field, "old": old, "new": new}
            lines.append({"event": "would change" if dry_run else "changed", **change})
        if service.scale_down == "any" or move.autoscaling:
            continue
        pods = move.pods_to_delete() if move.lowers else []
        ended = service.run.undrained | {DRAIN_MARK + pod for pod in pods}
        lapsed = move.ends_replacement and service.scale_down != "graceful"
        ended |= {name for name in move.named if lapsed and name.startswith(DRAIN_MARK)}
        if (names := [name for name in move.named if name not in ended] + pods) != move.named:
            steps.append(move.workers_to_delete_step(names))
        if pods:
            event = "would remove" if dry_run else "removing"
            lines.append({"event": event, "group": move.name, "pods": pods})
        elif move.shrinks:
            message = f"KubeRay chooses which workers leave group {move.name!r}, busy or not."
            lines.append({"level": "warning", "event": "spec warning", "message": message})
    if not steps:
        return False
    groups = send(service, cluster, steps)["spec"]["workerGroupSpecs"]
    if any(counts_of(groups[move.position]) != move.target for move in moves):
        raise ApiError(f"A webhook or policy changed the patch of RayCluster {name_of(cluster)}.")
    service.run.count_losses(cluster["metadata"]["uid"], moves)
    for line in lines:
        log(**{"level": "info", **service.where, "cluster": name_of(cluster), **line})
    return True


def clear_ended_records(service: Service, cluster: Json) -> bool:
    """Drops the counts that `services` sets from the records of overrides that have ended.

    Also drops the record of a replacement whose time is over and whose spares have gone.
    Returns whether anything was written.
    """
    records, overrides = owed(cluster), service.overrides
    for name, record in records.items():
        if name in service.desired and not service.is_overridden(name):
            record["before"] = without(record["before"], service.desired[name])
            record["written"] = without(record["written"], service.desired[name])
    usual = spare_counts(cluster, service.now)
    under_way = [its for its in replacements(cluster) if usual.get(str(its.get("group"))) != {}]
    if (records, under_way) == (owed(cluster), replacements(cluster)) or standstills(
        service, cluster
    ):
        return False
    # An empty record stays while the service has the entry, which `run` would else read anew.
    kept = [its for name, its in records.items() if its["before"] or name in overrides]
    kept += under_way
    text = "\n".join(json.dumps(its, ensure_ascii=False, separators=(",", ":")) for its in kept)
    step = {"op": "add", "value": text} if text else {"op": "remove"}
    send(service, cluster, [{**step, "path": OWED_PATH}])
    return True


def send(service: Service, cluster: Json, steps: list[Json]) -> Json:
    # The generation rises with each change of the spec, and a status update leaves it alone.
    # And the record of overrides changes with each `raydrift scale`.
    keys = ("uid", "generation", "labels", "ownerReferences", "deletionTimestamp")
    meta = cluster["metadata"]
    tests = [{"op": "test", "path": f"/metadata/{key}", "value": meta.get(key)} for key in keys]
    if "annotations" in meta:
        record = meta["annotations"].get(OWED)
        tests.append({"op": "test", "path": OWED_PATH, "value": record})
    query = "?fieldManager=raydrift" + ("&dryRun=All" if service.run.dry_run else "")
    path = ray_path(service.namespace, "rayclusters", meta["name"]) + query
    return service.api.send("PATCH", path, tests + steps)


def without(counts: Json, managed: Json) -> Json:
    return {field: count for field, count in counts.items() if field not in managed}
