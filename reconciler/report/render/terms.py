"""Pauses and overrides in words."""

from reconciler.base.text import plural, printable, quote
from reconciler.model.temporary import Expiry, Override, Term
from reconciler.spec.annotations import format_time


def term_text(term: Term) -> str:
    by = f" by {printable(term.by)}" if term.by else ""
    reason = f' ("{printable(term.reason)}")' if term.reason else ""
    return f"until {format_time(term.until)}{by}{reason}"


def override_text(override: Override) -> str:
    return f"group {quote(override.group)} at {override.replicas} {term_text(override.term)}"


def expiry_remark(expiry: Expiry) -> tuple[str, str]:
    """A label and a sentence."""
    cost = f" Then {plural(expiry.pods_lost, 'pod')} will go." if expiry.pods_lost else ""
    if expiry.override:
        return "override", f"{override_text(expiry.override)}.{cost}"
    return "paused", f"{term_text(expiry.term)}.{cost}"
