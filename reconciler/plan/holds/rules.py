"""The holds that keep back a part of the drift.

A rule sees the moves that the rules before it have left, and may give a verdict: its hold, and the
counts at which some groups must stop. To add a hold, write such a function and list it in RULES.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from reconciler.base.text import plural, quote, some_of
from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.layout import Group
from reconciler.model.plan import Hold, HoldReason
from reconciler.model.snapshot import Role
from reconciler.model.workers import Phase, Worker
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.limits import workers_over_limit
from reconciler.plan.move import Move
from reconciler.plan.ray_view import Activity, RayView
from reconciler.rules.creation import Progress, has_given_up
from reconciler.rules.holds import moves_bounds, only_a_higher_maximum
from reconciler.rules.removal import DRAIN_MARK
from reconciler.rules.shape import is_reshaped

ANOTHER_SHAPE = "other resources, claims, start parameters, scheduling or numOfHosts"

Moves = Sequence[Move]


class Verdict(NamedTuple):
    counts: Mapping[str, Counts]  # by group; one that is left out goes as far as before
    hold: Hold


def _staying(moves: Moves, hold: Hold) -> Verdict:
    return Verdict({move.name: move.live for move in moves}, hold)


def _suspended_groups(moves: Moves, _case: Circumstances) -> Verdict:
    held = [move for move in moves if move.group.live.suspend and move.moves]
    names = ", ".join(quote(move.name) for move in held)
    message = f"Group {names} is suspended. Unset its suspend, and the counts follow."
    return _staying(held, Hold(HoldReason.SUSPENDED, message))


def _incremental(moves: Moves, case: Circumstances) -> Verdict | None:
    if not (case.service.incremental and len(case.service.named) == 2):
        return None
    message = (
        "An incremental upgrade is under way, so only a higher maxReplicas is applied. "
        "Let it finish, and the rest follows."
    )
    counts = {move.name: only_a_higher_maximum(move.live, move.to) for move in moves}
    return Verdict(counts, Hold(HoldReason.INCREMENTAL_UPGRADE, message, clears_by_itself=True))


def _legacy_pending(moves: Moves, case: Circumstances) -> Verdict | None:
    bounds_move = any(moves_bounds(move.live, move.to) for move in moves)
    if case.role is not Role.PENDING or case.cluster.operator_version or not bounds_move:
        return None
    message = (
        "KubeRay before 1.2 recreates a pending cluster whose bounds change. "
        "Wait until it is active, or upgrade KubeRay."
    )
    return _staying(moves, Hold(HoldReason.LEGACY_PENDING, message, clears_by_itself=True))


def _reshaped(moves: Moves, case: Circumstances) -> Verdict:
    service, has_successor = case.service, case.has_successor
    counts = {  # only its spares may go
        move.name: move.losing_at_most(move.facts.spares) if move.facts.spares else move.live
        for move in moves
        if move.shrinks and (wanted := service.layout.group(move.name))
        if is_reshaped(move.group.live, wanted, rolls=service.rolls, has_successor=has_successor)
    }
    if has_successor:
        advice = "Let the roll finish: the new cluster gets them."
    elif service.rolls:
        advice = "They are for the next cluster. If KubeRay starts none, restore the old shape."
    else:
        advice = "Rolls are off (upgradeStrategy None): turn them on, or restore the old shape."
    message = (
        f"Group {some_of([*map(quote, counts)], ', ')} has {ANOTHER_SHAPE} than in the "
        f"RayService, so the lower counts are not meant for it. {advice}"
    )
    return Verdict(counts, Hold(HoldReason.RESHAPED, message, clears_by_itself=has_successor))


def _unseen_spares(moves: Moves, case: Circumstances) -> Verdict | None:
    """Keeps a spare that cannot be named, since KubeRay might take a busy worker in its place."""
    if case.snapshot.workers is not None or case.usual_mode is not ScaleDown.ANY:
        return None
    held = [m for m in moves if m.facts.spares and m.lowers and not m.group.autoscaling]
    message = (
        "Without `list` on Pods, a run cannot tell the spare from a busy worker. Run `raydrift run "
        f"{case.service.key}` once yourself, or set the chart's scaleDown to idle-first."
    )
    return _staying(held, Hold(HoldReason.WORKERS_BUSY, message))


def _bounds_out_of_order(moves: Moves, case: Circumstances) -> Verdict | None:
    """Holds a repair of bounds after which KubeRay would choose surplus workers to delete."""
    # From 1.6, bounds that are out of order stop KubeRay for the whole cluster.
    layout = case.cluster.layout
    mends = any(not move.live.in_order and move.moves for move in moves)
    if case.ray is None or layout.autoscaling or not mends:
        return None
    moving = {move.name: move for move in moves if move.moves}
    named = {name for group in layout.groups for name in group.to_delete or ()}
    pods = Counter(w.group for w in case.workers if not w.ending and w.name not in named)

    def room(group: Group) -> int:
        """Gives the replicas that the group may have once KubeRay resumes."""
        # A shrink may be held at the live count, and then leaves the surplus as it is.
        move = moving.get(group.name)
        return (move.to if move and not move.lowers else group.counts).size

    exposed = [
        quote(group.name)
        for group in layout.groups
        if group.counts.in_order or group.name not in moving
        if pods[group.name] > room(group) * group.pods_per_replica
    ]
    message = (
        f"Once the bounds are in order, KubeRay would choose which surplus workers of group "
        f"{some_of(exposed, ', ')} go. First raise its live replicas to those that run."
    )
    return _staying(moves, Hold(HoldReason.WORKERS_BUSY, message)) if exposed else None


def _still_creating(moves: Moves, case: Circumstances) -> Verdict | None:
    """Holds a shrink while KubeRay may still be creating the group's pods."""
    at_risk = [
        move
        for move in moves
        if move.group.names_workers and move.lowers and not move.group.autoscaling
        if move.group.pods_to_come > 0 and any(w.runs_ray for w in move.group.staying)
    ]
    if not at_risk or _kuberay_has_given_up(case):
        return None
    pods = [f"{plural(m.group.pods_to_come, 'pod')} of group {quote(m.name)}" for m in at_risk]
    message = (
        f"KubeRay may still be creating {some_of(pods)}. With a lower count it "
        "would then choose which to delete, so the count falls once it has finished or failed."
    )
    return _staying(at_risk, Hold(HoldReason.WAITING_FOR_WORKERS, message, clears_by_itself=True))


def _kuberay_has_given_up(case: Circumstances) -> bool:
    cluster = case.cluster
    progress = Progress(
        cluster.written, cluster.failure, cluster.reports_failures, cluster.status_time
    )
    return has_given_up(progress, case.workers, case.now)


def _growth_first(moves: Moves, case: Circumstances) -> Verdict | None:
    """Holds a shrink until the other groups have all their workers in Ray."""
    cluster, ray = case.cluster, case.ray
    if ray is None or case.snapshot.workers is None or not any(move.shrinks for move in moves):
        return None
    # The growth may be waiting for the very quota that the shrink gives back.
    grows = any(move.group.replicas_gained(move.to) > 0 for move in moves)
    blocked = any(move.group.pods_to_come > 0 for move in moves)
    if blocked and not grows and _kuberay_has_given_up(case):
        return None
    up = Counter(each.group for each in ray.workers if ray.is_up(each))
    up.update(each.group for move in moves for replica in move.group.evicted for each in replica)
    coming = {
        group.name: f"group {quote(group.name)} has {up[group.name]} of {plural(pods, 'worker')}"
        for group in cluster.layout.with_counts({move.name: move.to for move in moves}).groups
        if up[group.name] < (pods := group.least_pods(autoscaling=cluster.layout.autoscaling))
    }
    # Spares, and pods that never started, may be what keeps the others Pending.
    counts = {
        move.name: _certain_shrink(move, ray, at_least=move.facts.spares)
        for move in moves
        if set(coming) - {move.name}
    }
    message = (
        f"Nothing shrinks until the rest is up, and {some_of([*coming.values()])} in Ray. Wait, "
        f"or look at `kubectl get pods -n {cluster.key.namespace} "
        f"-l ray.io/cluster={cluster.name}`."
    )
    return Verdict(counts, Hold(HoldReason.WAITING_FOR_WORKERS, message, clears_by_itself=True))


def _certain_shrink(move: Move, ray: RayView, at_least: int = 0) -> Counts:
    """Limits a shrink to the replicas that are sure to go: the drained and the unstarted."""

    def never_started(worker: Worker) -> bool:
        """Whether the pod has never run Ray."""
        # Before Ray is asked, assume that the pod has no node: the shrink then leads to asking.
        no_node = ray.answer is None or ray.activity(worker) is Activity.GONE
        return worker.phase is Phase.PENDING and not worker.started and no_node

    group = move.group
    if group.workers == ():
        return move.to
    if group.workers is None and group.autoscaling:
        return replace(move.to, maximum=max(move.to.maximum, move.live.maximum))
    pending = sum(all(map(never_started, replica)) for replica in group.replicas or ())
    return move.losing_at_most(max(at_least, move.facts.already_lost + pending))


def _scale_down(moves: Moves, case: Circumstances) -> Verdict | None:
    policy, allowance = case.policy, case.allowance
    most = policy.max_scale_down if allowance.permitted else 0
    if most is None or not any(move.shrinks for move in moves):
        return None
    if not policy.may_shrink:
        option = "--max-shrinks" if policy.max_shrinks == 0 else "--max-scale-down"
        message = f"{option} 0 forbids losing workers. Raise it, or scale down by hand."
    elif allowance.permitted:
        message = (
            f"A group loses at most {plural(most, 'replica')} a run. "
            "Wait for later runs, or raise --max-scale-down."
        )
    else:
        message = (
            f"At most {plural(policy.max_shrinks, 'cluster')} may lose workers in a run. "
            "Wait for later runs, or raise --max-shrinks."
        )
    counts = {move.name: move.losing_at_most(may_lose(move, case, most)) for move in moves}
    return Verdict(
        counts, Hold(HoldReason.SCALE_DOWN_LIMIT, message, clears_by_itself=policy.may_shrink)
    )


def _worker_limit(moves: Moves, case: Circumstances) -> Verdict | None:
    if (limit := case.policy.max_workers) is None:
        return None
    # Ray may keep back the rest of a shrink, so that makes no room for growth.
    surely = {m.name: _certain_shrink(m, case.ray) if case.ray else m.to for m in moves}
    if (workers := workers_over_limit(case.cluster, surely, limit)) is None:
        return None
    message = (
        f"The patch would allow {workers} worker pods, above --max-workers {limit}. "
        "Lower the desired counts, or raise the limit."
    )
    # All of it: a move between groups must not lose the old workers without gaining the new.
    return _staying(moves, Hold(HoldReason.WORKER_LIMIT, message))


RULES: Sequence[Callable[[Moves, Circumstances], Verdict | None]] = (
    _suspended_groups,
    _incremental,
    _legacy_pending,
    _reshaped,
    _unseen_spares,
    _bounds_out_of_order,
    _still_creating,
    _growth_first,
    _scale_down,
    _worker_limit,
)


def unfinished_drains(moves: Moves, _case: Circumstances) -> Verdict | None:
    """Keeps groups with marked pods from shrinking, in a plan that will not ask Ray about them."""
    marked = {move.name: move.group.marked - move.facts.lapsed for move in moves}
    if not (pods := sorted(chain(*marked.values()))):
        return None
    message = (
        f"A drain of {some_of(pods, ', ')} may have begun, so its group loses no other worker. "
        "Only an unheld `graceful` run finishes it. Or delete the pod once `ray list nodes` shows "
        "its node as DEAD, and not before: it serves on after it is no longer Ready. If the node "
        f"is not draining, remove {DRAIN_MARK}POD from the group's workersToDelete."
    )
    counts = {move.name: move.losing_at_most(0) for move in moves if marked[move.name]}
    return Verdict(counts, Hold(HoldReason.DRAINING, message, pods=tuple(pods)))


def may_lose(move: Move, case: Circumstances, limit: int) -> int:
    """Counts the replicas that the group may lose, if `limit` is the most for one run."""
    # Taking back a spare, or what this run has added, is no loss under the limits.
    gained = case.allowance.gained.get(move.name, 0)
    credit = max(gained, move.facts.spares + min(0, gained))  # negative after this run's losses
    if credit > 0:  # only replicas that exist
        credit = max(0, credit - max(0, move.live.size - move.group.size))
    return max(move.facts.already_lost, limit + credit)
