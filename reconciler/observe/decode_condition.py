"""The condition `WorkersInSync`, as a run last wrote it."""

from sys import intern

from reconciler.model.condition import TYPE, Condition
from reconciler.rules.base import Json, condition


def decode_condition(status: Json) -> Condition | None:
    if not (raw := condition(status, TYPE)):
        return None
    reason, message = intern(raw.get("reason", "")), intern(raw.get("message", ""))
    return Condition(
        reason, message, raw.get("observedGeneration", 0), raw.get("lastTransitionTime", "")
    )
