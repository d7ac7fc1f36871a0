"""Guesses which name a misspelt one means."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

LONGEST_KEY = 100  # suggestions take time, so only the start of a huge key is looked at


def fold(key: str) -> str:
    """Normalises a key, so that min_replicas, MinReplicas and min-replicas are equal."""
    return key[:LONGEST_KEY].lower().replace("_", "").replace("-", "")


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_fold = {fold(choice): choice for choice in choices}
    folded = fold(word)
    if folded in by_fold:
        return by_fold[folded]
    close = difflib.get_close_matches(folded, by_fold, n=1)
    close = close or [known for known in by_fold if len(folded) > 2 and folded in known]
    return by_fold[close[0]] if close else None
