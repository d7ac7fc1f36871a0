"""One function for each kind of step. Each gives the outcome with what it did or learned."""

from dataclasses import replace

from reconciler.act.bookkeeping import after_patch, after_read
from reconciler.act.patch import send_patch
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.ray import LeftToTheRun, RayAnswer, RayState, Unreachable
from reconciler.model.step import AskRay, Effect, ReadAgain, SendPatch, Step
from reconciler.observe.fleet import FleetReader
from reconciler.ray.head import ask_ray

_MOST_DRAIN_ROUNDS = 3  # Ray refuses each drain of an idle worker on which work has just landed


def carry_out(
    step: Step, outcome: ServiceOutcome, reader: FleetReader, policy: Policy, effect: Effect
) -> ServiceOutcome:
    match step:
        case AskRay():
            return _ask_ray(step, outcome, reader, effect)
        case ReadAgain():
            return _read_again(step, outcome, reader)
        case SendPatch():
            return _send_patch(step, outcome, reader, policy, effect)


def _ask_ray(
    step: AskRay, outcome: ServiceOutcome, reader: FleetReader, effect: Effect
) -> ServiceOutcome:
    answer: RayAnswer = ask_ray(reader.api, step.cluster, step.drains)
    patches = outcome.patches_of(step.cluster)
    drain_rounds = sum(bool(patch.plan.drains and patch.after) for patch in patches)
    if isinstance(answer, RayState) and drain_rounds >= _MOST_DRAIN_ROUNDS:
        answer = answer.with_every_worker_busy()
    if isinstance(answer, Unreachable) and answer.forbidden and effect is Effect.PLAN:
        answer = LeftToTheRun()
    return replace(outcome, ray_answers={**outcome.ray_answers, step.cluster.uid: answer})


def _read_again(step: ReadAgain, outcome: ServiceOutcome, reader: FleetReader) -> ServiceOutcome:
    snapshot = reader.refresh(outcome.snapshot, clusters=step.clusters, workers=step.workers)
    if snapshot is None:
        return replace(outcome, gone=True, unconfirmed=False)
    return after_read(outcome, snapshot)


def _send_patch(
    step: SendPatch, outcome: ServiceOutcome, reader: FleetReader, policy: Policy, effect: Effect
) -> ServiceOutcome:
    service, dry_run = outcome.snapshot.service, effect is Effect.DRY_RUN
    policy = policy.under(service.installations)
    patch = send_patch(reader.api, step.plan, service.uid, policy, dry_run=dry_run)
    return after_patch(outcome, patch, dry_run=dry_run)
