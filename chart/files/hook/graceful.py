"""Keeps a shrink to the workers that hold no work."""

from __future__ import annotations

from hook.head import Ray
from hook.move import Move
from hook.service import Service, name_of
from reconciler.rules.base import Json, dig
from reconciler.rules.workers import (
    CLUSTER_LABEL,
    HEAD_GROUP,
    HEAD_PODS,
    ray_container,
    read_worker,
)


def ask_ray(service: Service, cluster: Json, drains: list[str]) -> Ray:
    selector = f"{HEAD_PODS},{CLUSTER_LABEL}={name_of(cluster)}"
    heads = service.api.items(service.namespace, "pods", selector) or ()
    template = cluster["spec"]["headGroupSpec"]
    containers = {HEAD_GROUP: ray_container(template)}
    states = ((read_worker(pod, containers), dig(pod, "status", "podIP")) for pod in heads)
    hosts = [address for head, address in states if head.runs_ray and not head.ending]
    port = dig(template, "rayStartParams", "port") or 6379
    if not (host := next(filter(None, hosts), None)):
        return Ray("No head pod is running.")
    return service.run.ask_ray(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", drains)


def spare_the_busy(service: Service, cluster: Json, moves: list[Move]) -> dict[str, str]:
    """Narrows each move to the workers that are empty. Returns the pods to drain, by node."""
    ray, drains = None, {}
    for move in (move for move in moves if move.lowers and move.pods != []):
        replicas = move.replicas()
        going = [hosts for hosts in replicas if not any(pod.may_run_ray for pod in hosts)]
        reason, why = "workers-busy", "The autoscaler removes the workers that are idle."
        if move.pods is None:
            reason, why = "ray-unreachable", "This account may not list Pods."
        elif len(going) < move.loss and not move.autoscaling:
            ray = ray or ask_ray(service, cluster, [])
            reason = "ray-unreachable" if ray.problem else reason
            why = ray.problem or "The others are not idle, and only `raydrift run` moves work."
            states = [(hosts, ray.states_of(hosts)) for hosts in replicas]
            lost_anyway = sum("DRAINING" in each for _, each in states)
            going = [hosts for hosts, each in states if not each]
            idle = [hosts for hosts, each in states if each == {"IDLE"}]
            for hosts in idle[: max(0, move.loss - len(going) - lost_anyway)]:
                going.append(hosts)
                nodes = ((n, s, p) for p in hosts for n, s in ray.nodes_of(p).items())
                drains.update({n: pod.name for n, state, pod in nodes if state == "IDLE"})
        move.going = going[: move.loss]
        if move.lose_at_most(len(move.going)):
            kept = move.target.room(move.autoscaling)
            message = f"Group {move.name!r} keeps {kept} replicas. {why}"
            service.note("held", message, cluster=name_of(cluster), reason=reason)
    return drains
