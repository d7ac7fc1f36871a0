"""Names the next thing to do for a service."""

from reconciler.base.errors import RaydriftError
from reconciler.model.outcome import Result, ServiceOutcome
from reconciler.model.step import (
    AskRay,
    Effect,
    LastStep,
    MarkPods,
    ReadAgain,
    SendPatch,
    Step,
    Waited,
)

MOST_PATCHES = 12  # of one cluster in one run
_FRESH_SECONDS = 2.0
_LOOK_AGAIN = 2.0  # as KubeRay does, so that two looks in a row span one of its reconciles
_LOOK_AGAIN_SLOWLY = 6.0


def next_step(outcome: ServiceOutcome, last: LastStep, effect: Effect, clock: float) -> Step | None:
    """Names the next step, or None if this pass can do no more. `clock` is monotonic time."""
    if isinstance(last, MarkPods) and outcome.patches[-1].result is Result.APPLIED:
        return AskRay(last.plan.cluster, tuple(last.plan.drains))
    # A plan without Ray's answer is safe, so an evicted worker's successor does not wait for one.
    writes = effect in {Effect.WRITE, Effect.WRITE_IN_BULK}
    is_urgent = writes and any(plan.is_urgent for plan in outcome.to_patch)
    asking = next((plan for plan in outcome.to_patch if plan.asks_ray), None)
    if asking and not is_urgent:
        return AskRay(asking.cluster)
    if effect is Effect.PLAN:
        return None
    return _read(outcome, last, effect, clock) or _patch(outcome, effect)


def seconds_to_next_look(outcome: ServiceOutcome) -> float:
    """Gives the delay between two passes of a command that waits."""
    # Each question costs a Ray head a second of CPU.
    return _LOOK_AGAIN_SLOWLY if outcome.failures or outcome.ray_answers else _LOOK_AGAIN


def _read(outcome: ServiceOutcome, last: LastStep, effect: Effect, clock: float) -> Step | None:
    """Asks for a fresh read right before each patch, and after it to catch a changed spec."""
    # No test in a patch can cover pods. A pod that is read after Ray cannot have restarted unseen.
    workers = isinstance(last, AskRay) or any(plan.rests_on_workers for plan in outcome.to_patch)
    if isinstance(last, ReadAgain):
        return _read_once_more(last, clock, workers=workers) if outcome.to_patch else None
    patch = outcome.patches[-1] if isinstance(last, SendPatch) else None
    in_doubt = isinstance(last, Waited) or (patch is not None and patch.result is Result.UNKNOWN)
    to_confirm = outcome.unconfirmed and effect is not Effect.WRITE_IN_BULK
    if not (outcome.to_patch or workers or in_doubt or to_confirm):
        return None
    clusters = workers or in_doubt or (patch is not None and patch.after is None)
    return ReadAgain(clusters=clusters, workers=workers, began=clock, fresh_for=_FRESH_SECONDS)


def _read_once_more(last: ReadAgain, clock: float, *, workers: bool) -> Step | None:
    """Repeats a read that was too slow, or that left out pods which the plan now needs."""
    age = clock - last.began
    if age <= last.fresh_for and (last.workers or not workers):
        return None
    fresh_for = max(last.fresh_for, 2 * age)  # a server that is always slow still gets its patch
    return ReadAgain(clusters=True, workers=workers, began=clock, fresh_for=fresh_for)


def _patch(outcome: ServiceOutcome, effect: Effect) -> Step | None:
    if not outcome.to_patch:
        return None
    # The cluster with the fewest tries, so that a stuck one does not keep the other waiting.
    writing = (each for each in outcome.to_patch if each.is_urgent or not each.asks_ray)
    plan = min(writing, key=lambda each: len(outcome.patches_of(each.cluster)))
    if len(outcome.patches_of(plan.cluster)) >= MOST_PATCHES:
        raise RaydriftError(
            f"Gave up after {MOST_PATCHES} tries, because the counts kept changing; "
            "`raydrift diff` shows who else writes them."
        )
    return (
        MarkPods(plan.marking) if plan.marking and effect is not Effect.DRY_RUN else SendPatch(plan)
    )
