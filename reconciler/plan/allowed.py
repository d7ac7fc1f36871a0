"""Stage 4, allowed: the wanted counts, as far as the holds and the limits allow."""

from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.model.plan import Hold
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.facts import Facts
from reconciler.plan.holds.rules import RULES, may_lose, unfinished_drains
from reconciler.plan.move import Move


@dataclass(frozen=True, slots=True)
class Allowed:
    moves: list[Move]
    holds: list[Hold]
    needs_permit: bool  # the moves lose workers that count toward --max-shrinks


def allow(wanted: Sequence[Move], facts: Facts, case: Circumstances) -> Allowed:
    """Asks each rule in turn. A rule's hold is reported only if it keeps something back."""
    moves, holds = list(wanted), list[Hold]()
    if facts.standstills and (facts.replaces or any(move.moves for move in moves)):
        moves, holds = [move.ending_at(move.live) for move in moves], [*facts.standstills]
    for rule in (*RULES, unfinished_drains) if facts.ray is None else RULES:
        if verdict := rule(moves, case):
            narrowed = [move.ending_at(verdict.counts.get(move.name, move.to)) for move in moves]
            # A hold that names pods is always reported: somebody has to finish their drain.
            if verdict.hold.pods or any(a.to != b.to for a, b in zip(moves, narrowed, strict=True)):
                moves, holds = narrowed, [*holds, verdict.hold]
    needs_permit = any(m.group.replicas_gained(m.to) < -may_lose(m, case, 0) for m in moves)
    return Allowed(moves, holds, needs_permit)
