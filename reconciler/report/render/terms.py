"""Pauses and overrides in words."""

from collections.abc import Sequence

from reconciler.base.text import plural, printable, quote
from reconciler.model.temporary import Expiry, Override, Term
from reconciler.rules.times import format_time


def term_text(term: Term) -> str:
    by = f" by {printable(term.by)}" if term.by else ""
    reason = f' ("{printable(term.reason)}")' if term.reason else ""
    return f"until {format_time(term.until)}{by}{reason}"


def override_text(override: Override) -> str:
    return f"group {quote(override.group)} at {override.replicas} {term_text(override.term)}"


def first_to_end(expiries: Sequence[Expiry]) -> dict[str, list[Expiry]]:
    """Returns the pause under `pause`, and the overrides that end first under `override`.

    An override that costs no pod must not hide a later one that does.
    """
    overrides = [each for each in expiries if each.override]
    overrides = [each for each in overrides if each.pods_lost] or overrides
    found = {
        "pause": [each for each in expiries if not each.override],
        "override": [each for each in overrides if each.term.until == overrides[0].term.until],
    }
    return {what: its for what, its in found.items() if its}


def expiry_remark(expiry: Expiry) -> tuple[str, str]:
    """Describes a pause or an override, as a label and a sentence."""
    cost = f" Then {plural(expiry.pods_lost, 'pod')} will go." if expiry.pods_lost else ""
    if expiry.override:
        return "override", f"{override_text(expiry.override)}.{cost}"
    return "paused", f"{term_text(expiry.term)}.{cost}"
