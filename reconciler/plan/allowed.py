"""Stage 4, allowed: the wanted counts, as far as the holds and the limits allow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reconciler.model.counts import Counts
from reconciler.model.plan import Hold
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.facts import Facts
from reconciler.plan.holds.rules import RULES, needs_permit, unfinished_drains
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
    for rule in RULES:
        verdict = rule(moves, case)
        if verdict and any(verdict.counts.get(move.name, move.to) != move.to for move in moves):
            moves, holds = _narrowed(moves, verdict.counts), [*holds, verdict.hold]
    # This hold is always reported: somebody has to finish the drain.
    if facts.ray is None and (verdict := unfinished_drains(moves)):
        moves, holds = _narrowed(moves, verdict.counts), [*holds, verdict.hold]
    return Allowed(moves, holds, any(needs_permit(move, case) for move in moves))


def _narrowed(moves: Sequence[Move], counts: Mapping[str, Counts]) -> list[Move]:
    return [move.ending_at(counts.get(move.name, move.to)) for move in moves]
