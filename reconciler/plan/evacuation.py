"""Workers on leaving nodes: which are replaced, and which are let go.

The steps are those of any replacement. plan/disruption.py holds the evictions back meanwhile.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from reconciler.base.text import some_of
from reconciler.model.plan import Finding, FindingKind
from reconciler.model.policy import Policy
from reconciler.model.replacement import Replacement
from reconciler.model.snapshot import Cluster, Snapshot
from reconciler.model.workers import Worker
from reconciler.rules.holds import standstill_reasons
from reconciler.rules.times import format_time, is_in_force

_LEEWAY = timedelta(seconds=10)  # for clocks that differ, and a scheduler that hears of it late


@dataclass(frozen=True, slots=True)
class Evacuees:
    """Of one cluster."""

    request: Replacement  # with no pods, it calls off what evacuation has begun
    let_go: tuple[Worker, ...]  # their time is up
    newcomers: tuple[Worker, ...]  # they tolerate the node's taint, as their successors would
    ends: Mapping[str, datetime]  # by pod, for all three kinds: when its eviction no longer waits


def is_evacuated(snapshot: Snapshot, cluster: Cluster, policy: Policy) -> bool:
    """A pause only delays it. Under a hold that lasts, evictions would wait for nothing."""
    service, settings = snapshot.service, snapshot.service.settings
    if not (policy.evacuation and settings.evacuate and service.opted_in):
        return False
    return not any(
        standstill_reasons(
            service, cluster, observing=policy.observe, mode=settings.mode, paused=False
        )
    )


def evacuees(snapshot: Snapshot, cluster: Cluster, policy: Policy) -> Evacuees | None:
    """None if the nodes or the pods were not read. Then what is recorded carries on."""
    leaving, workers, evacuation = snapshot.leaving, snapshot.workers_of(cluster), policy.evacuation
    if leaving is None or workers is None or evacuation is None:
        return None
    ends: dict[str, datetime] = {}
    moving, let_go, newcomers = [], [], []
    for worker in workers if leaving.since and is_evacuated(snapshot, cluster, policy) else ():
        if worker.ending or (since := leaving.since.get(worker.node)) is None:
            continue
        ends[worker.name] = end = (since + evacuation.timeout).replace(microsecond=0)
        if not is_in_force(end, leaving.read):
            let_go.append(worker)
        elif worker.created > since + _LEEWAY:
            newcomers.append(worker)
        else:
            moving.append(worker.name)
    until = max((ends[name] for name in moving), default=leaving.read)
    request = Replacement(frozenset(moving), until, evacuation.max_surge, evacuates=True)
    return Evacuees(request, tuple(let_go), tuple(newcomers), ends)


def evacuation_findings(snapshot: Snapshot, policy: Policy) -> Iterator[Finding]:
    if (leaving := snapshot.leaving) is None or not leaving.since:
        return
    namespace, name = snapshot.service.key
    for _, cluster in snapshot.managed:
        if (node := leaving.heads.get(cluster.key)) and is_evacuated(snapshot, cluster, policy):
            yield Finding(
                FindingKind.HEAD_ON_LEAVING_NODE,
                cluster.name,
                f"The head is on leaving node {node}, and nothing holds its eviction back. Only a "
                "roll moves it with no outage: before you drain, add or change an annotation in "
                "the RayService's headGroupSpec.template.metadata, and wait for the new cluster.",
            )
        if (found := evacuees(snapshot, cluster, policy)) and found.let_go:
            yield Finding(
                FindingKind.EVACUATION_TIMED_OUT,
                cluster.name,
                f"The time to evacuate {_whereabouts(found.let_go)} is up. No budget of "
                "raydrift's holds their eviction back now, and it would lose whatever they serve. "
                "If the node is to stay, uncordon it. To move them, or to see why they cannot, run "
                f"`raydrift replace {name} -n {namespace} --node {found.let_go[0].node}`.",
            )


def evacuation_warnings(snapshot: Snapshot, policy: Policy, *, invalid: bool) -> Iterator[str]:
    """Evictions that wait although nothing is being done about them."""
    for _, cluster in snapshot.managed if snapshot.leaving and snapshot.leaving.since else ():
        if (found := evacuees(snapshot, cluster, policy)) is None:
            continue
        if found.newcomers:
            yield (
                f"{_whereabouts(found.newcomers)} came there after the node began to leave, and is "
                "not replaced, since the next pod might too. Check the group's tolerations."
            )
        if invalid and (waiting := found.request.pods):
            yield (
                f"The eviction of {some_of(sorted(waiting), ', ')} waits until "
                f"{format_time(found.request.until)}, but an invalid service is not evacuated."
            )


def _whereabouts(workers: tuple[Worker, ...]) -> str:
    return some_of(sorted(f"{each.name} on {each.node}" for each in workers), ", ")
