"""How an outcome changes as its service is patched and read again. No I/O."""

import time
from dataclasses import replace

from reconciler.act.json_patch import missed_counts
from reconciler.model.outcome import Patch, Result, ServiceOutcome
from reconciler.model.plan import ClusterPlan
from reconciler.model.ray import Unreachable
from reconciler.model.snapshot import Snapshot
from reconciler.model.step import Effect


def with_patch_on_its_way(
    outcome: ServiceOutcome, plan: ClusterPlan, effect: Effect
) -> ServiceOutcome:
    """Adds a patch that has no answer yet, for the report of a run that is stopped meanwhile."""
    result = Result.REFUSED if effect is Effect.DRY_RUN else Result.UNKNOWN
    return replace(outcome, patches=(*outcome.patches, Patch(plan, result, time.time())))


def with_last_patch_final(outcome: ServiceOutcome) -> ServiceOutcome:
    *earlier, last = outcome.patches
    return replace(outcome, patches=(*earlier, replace(last, final=True)))


def after_wait(outcome: ServiceOutcome) -> ServiceOutcome:
    """Forgets Ray's answers, which a wait makes stale. A silent head is not asked again."""
    answers = outcome.ray_answers.items()
    silent = {uid: answer for uid, answer in answers if isinstance(answer, Unreachable)}
    return replace(outcome, ray_answers=silent)


def after_patch(outcome: ServiceOutcome, patch: Patch, *, dry_run: bool) -> ServiceOutcome:
    outcome = replace(outcome, patches=(*outcome.patches, patch))
    if patch.after is None or dry_run:
        return outcome
    written = patch.after
    clusters = tuple(written if c.uid == written.uid else c for c in outcome.snapshot.clusters)
    snapshot = replace(outcome.snapshot, clusters=clusters)
    return replace(outcome, snapshot=snapshot, unconfirmed=outcome.unconfirmed or patch.plan.moves)


def after_read(outcome: ServiceOutcome, snapshot: Snapshot) -> ServiceOutcome:
    """Takes in a new snapshot. An unanswered patch counts as applied if its counts are there."""
    patches = list(outcome.patches)
    patched_later: set[str] = set()
    for position, patch in reversed(list(enumerate(patches))):
        uid, cluster = patch.plan.cluster.uid, snapshot.cluster(patch.plan.cluster.name)
        in_doubt = patch.result is Result.UNKNOWN and uid not in patched_later
        if in_doubt and cluster and cluster.uid == uid and not missed_counts(patch.plan, cluster):
            patches[position] = Patch(patch.plan, Result.APPLIED, patch.time, cluster)
        if patches[position].after:
            patched_later.add(uid)
    return replace(outcome, snapshot=snapshot, patches=tuple(patches), unconfirmed=False)


def with_doubts_reported(outcome: ServiceOutcome) -> ServiceOutcome:
    """Marks each cluster's last unanswered patch as final, so that the run reports it.

    Such a patch can still land, unless a later patch of the cluster has replaced it.
    """
    doubts: dict[str, Patch] = {}
    for patch in outcome.patches:
        if patch.after or patch.final:
            doubts.pop(patch.plan.cluster.uid, None)
        elif patch.result is Result.UNKNOWN:
            doubts[patch.plan.cluster.uid] = patch
    patches = (replace(p, final=True) if p in doubts.values() else p for p in outcome.patches)
    return replace(outcome, patches=tuple(patches)) if doubts else outcome


def cut_short(outcome: ServiceOutcome, reason: str) -> ServiceOutcome:
    """Ends a service's work early: patches still to be made fail, and applied ones stand."""
    patches, untried = list(outcome.patches), False
    for plan in outcome.to_patch:
        tries = [p for p in outcome.patches_of(plan.cluster) if p.result is not Result.CONFLICT]
        if plan.only_tidies:
            patches.append(Patch(plan, Result.REFUSED, 0, cause=reason, final=True))
            continue
        if not tries or tries[-1].after:
            untried = True
            continue
        # The server's last words say more than the reason, such as which webhook failed.
        said = next((each.cause for each in reversed(tries) if each.cause), "")
        cause = " ".join(filter(None, dict.fromkeys([said, reason])))
        patches[patches.index(tries[-1])] = replace(tries[-1], cause=cause, final=True)
    error = reason if untried else outcome.error
    return with_doubts_reported(replace(outcome, patches=tuple(patches), error=error))
