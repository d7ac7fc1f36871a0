"""How an outcome changes as its service is patched and read again. No I/O."""

from dataclasses import replace

from reconciler.apply.json_patch import missed_counts
from reconciler.model.outcome import Patch, Result, ServiceOutcome
from reconciler.model.snapshot import Snapshot


def after_patch(outcome: ServiceOutcome, patch: Patch, *, dry_run: bool) -> ServiceOutcome:
    outcome = replace(outcome, patches=(*outcome.patches, patch))
    if patch.after is None or dry_run:
        return outcome
    written = patch.after
    clusters = tuple(written if c.uid == written.uid else c for c in outcome.snapshot.clusters)
    return replace(outcome, snapshot=replace(outcome.snapshot, clusters=clusters), unconfirmed=True)


def after_read(outcome: ServiceOutcome, snapshot: Snapshot) -> ServiceOutcome:
    """A patch that got no answer was applied, if its cluster now has its counts."""
    patches = list(outcome.patches)
    settled: set[str] = set()
    for position, patch in reversed(list(enumerate(patches))):
        uid, cluster = patch.plan.cluster.uid, snapshot.cluster(patch.plan.cluster.name)
        in_doubt = patch.result is Result.UNKNOWN and uid not in settled
        if in_doubt and cluster and cluster.uid == uid and not missed_counts(patch.plan, cluster):
            patches[position] = Patch(patch.plan, Result.APPLIED, patch.time, cluster)
        if patches[position].after:
            settled.add(uid)
    return replace(outcome, snapshot=snapshot, patches=tuple(patches), unconfirmed=False)


def cut_short(outcome: ServiceOutcome, reason: str) -> ServiceOutcome:
    """Whatever was still to be patched has failed. What has landed stays a success."""
    patches, untried = list(outcome.patches), False
    for plan in outcome.to_patch:
        tries = [p for p in outcome.patches_of(plan.cluster) if p.result is not Result.CONFLICT]
        if not tries or tries[-1].after:
            untried = True
            continue
        # The server's last words say more than the reason, such as which webhook failed.
        said = next((each.cause for each in reversed(tries) if each.cause), "")
        cause = " ".join(filter(None, dict.fromkeys([said, reason])))
        patches[patches.index(tries[-1])] = replace(tries[-1], cause=cause, final=True)
    return replace(outcome, patches=tuple(patches), error=reason if untried else outcome.error)
