"""Narrows a cluster's moves to those that no hold and no limit keeps back."""

from __future__ import annotations

from dataclasses import replace

from hook.move import Move, counts_of, hosts_of
from hook.service import Service, name_of
from hook.settings import spare_counts
from reconciler.rules.annotations import KUBERAY_VERSION, MODE, PAUSED_UNTIL
from reconciler.rules.base import Json, dig
from reconciler.rules.counts import Counts
from reconciler.rules.creation import Progress, failure_of, has_given_up, last_write
from reconciler.rules.holds import (
    controls_of,
    moves_bounds,
    only_a_higher_maximum,
    standstill_reasons,
    upgrades_incrementally,
)
from reconciler.rules.shape import has_rolls_on, is_reshaped, shape_of
from reconciler.rules.times import read_stamp, read_status_time
from reconciler.rules.workers import CLUSTER_LABEL, WORKER_PODS, Worker, ray_container, read_worker

STANDSTILLS = {
    "observe": "It is only observed.",
    "paused": "It is paused until {until}.",
    "suspended": "It is suspended.",
    "kueue": "A patch would bypass Kueue's quota.",
    "managed-elsewhere": "spec.managedBy names another controller.",
}


def standstills(service: Service, cluster: Json) -> dict[str, str]:
    """Reasons to leave the whole cluster as it is, with their messages."""
    reasons = standstill_reasons(
        service.controls,
        controls_of(cluster),
        observing=service.policy["observe"],
        mode=service.settings.get(MODE),
        paused=service.is_paused,
    )
    until = service.meta.get("annotations", {}).get(PAUSED_UNTIL, "").strip()
    return {reason: STANDSTILLS[reason].format(until=until) for reason in reasons}


def narrow(service: Service, cluster: Json, moves: list[Move]) -> list[Move]:
    name = name_of(cluster)

    def hold(held: list[Move], reason: str, message: str) -> None:
        if held:
            service.note("held", message, cluster=name, reason=reason)
            moves[:] = [move for move in moves if move not in held]

    if reasons := standstills(service, cluster):
        for reason, message in reasons.items():
            service.note("held", message, cluster=name, reason=reason)
        return []
    hold([m for m in moves if m.group.get("suspend")], "suspended", "A group is suspended.")
    under_way = [g for g, usual in spare_counts(cluster, service.now).items() if usual is None]
    message = "Workers are being replaced, which only `raydrift run` carries on."
    hold([m for m in moves if m.name in under_way and m.lowers], "replacing", message)
    if upgrades_incrementally(service.spec) and len(service.roles) == 2:
        allowed = [replace(m, target=only_a_higher_maximum(m.live, m.target)) for m in moves]
        if allowed != moves:
            message = "During an incremental upgrade only a higher maxReplicas is applied."
            service.note("held", message, cluster=name, reason="incremental-upgrade")
        moves[:] = [move for move in allowed if move.changes]
    legacy = not dig(cluster, "metadata", "annotations", KUBERAY_VERSION)
    bounds_move = any(moves_bounds(move.live, move.target) for move in moves)
    if legacy and service.roles[name] == "pending" and bounds_move:
        message = "KubeRay before 1.2 recreates a pending cluster whose bounds change."
        hold(moves, "legacy-pending", message)
    pods = list_pods(service, cluster, moves) if any(move.lowers for move in moves) else []
    # KubeRay counts such a pod, and would skip the whole group until it has gone if it were named.
    message = "A worker is shutting down, and only `raydrift run` shrinks its group meanwhile."
    hold([m for m in moves if m.lowers and m.has_lingering_pod(service.now)], "replacing", message)
    message = "Without `list` on Pods, the spare cannot be told from a busy worker."
    hold(
        [
            m
            for m in moves
            if m.lowers and m.ends_replacement and m.pods is None and not m.autoscaling
        ],
        "workers-busy",
        message,
    )
    reshaped = [move for move in moves if move.shrinks and has_other_shape(service, name, move)]
    hold(reshaped, "reshaped", "The lower counts are meant for pods of another shape.")
    if service.scale_down != "any" and not has_given_up(progress_of(cluster), pods, service.now):
        message = "KubeRay may still be creating pods, and would then choose which to delete."
        hold([m for m in moves if m.lacks_pods], "waiting-for-workers", message)
    if service.scale_down != "graceful":
        draining = [
            move
            for move in moves
            if move.shrinks and move.is_draining and not move.ends_replacement
        ]
        hold(draining, "draining", "A drain has begun, which only `graceful` finishes.")
    limit_losses(service, cluster, moves)
    return moves


def list_pods(service: Service, cluster: Json, moves: list[Move]) -> list[Worker]:
    """Lists the cluster's worker pods, if that is allowed, and gives each move its group's pods."""
    listed = service.api.items(
        service.namespace, "pods", f"{WORKER_PODS},{CLUSTER_LABEL}={name_of(cluster)}"
    )
    if listed is None:
        return []
    containers = {g["groupName"]: ray_container(g) for g in cluster["spec"]["workerGroupSpecs"]}
    pods = [read_worker(pod, containers) for pod in listed]
    for move in moves:
        move.pods = [pod for pod in pods if pod.group == move.name]
    return pods


def has_other_shape(service: Service, cluster: str, move: Move) -> bool:
    return is_reshaped(
        shape_of(move.group),
        shape_of(service.own.get(move.name, move.group)),
        rolls=has_rolls_on(service.spec),
        has_successor=len(service.roles) == 2 and service.roles[cluster] == "active",
    )


def progress_of(cluster: Json) -> Progress:
    meta, status = cluster["metadata"], cluster.get("status") or {}
    return Progress(
        written=read_stamp(dig(last_write(meta), "time") or meta["creationTimestamp"]),
        failure=failure_of(status),
        reports_failures=bool(status.get("conditions")),
        status_time=read_status_time(status.get("lastUpdateTime")),
    )


def limit_losses(service: Service, cluster: Json, moves: list[Move]) -> None:
    lost, most = service.run.lost.get(cluster["metadata"]["uid"]), service.policy["max_scale_down"]
    if lost is None and len(service.run.lost) >= service.policy["max_shrinks"]:
        most = 0
    if most is None:
        return
    if [m for m in moves if m.lose_at_most(max(0, most - (lost[m.name] if lost else 0)))]:
        message = "maxScaleDown or maxShrinks leaves the rest to later runs."
        service.note("held", message, cluster=name_of(cluster), reason="scale-down-limit")


def workers_over_limit(service: Service, cluster: Json, moves: list[Move]) -> int | None:
    spec, targets = cluster["spec"], {move.position: move.target for move in moves}
    groups = [(n, g) for n, g in enumerate(spec["workerGroupSpecs"]) if not g.get("suspend")]

    def pods(measure: str, counts: dict[int, Counts]) -> int:
        return sum(
            getattr(counts.get(n, counts_of(group)), measure) * hosts_of(group)
            for n, group in groups
        )

    limit = service.policy["max_workers"]
    for measure in ("size", "maximum") if spec.get("enableInTreeAutoscaling") else ("size",):
        if limit is not None and pods(measure, targets) > max(limit, pods(measure, {})):
            return pods(measure, targets)
    return None
