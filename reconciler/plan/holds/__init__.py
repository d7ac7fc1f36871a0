"""The holds: reasons to leave drift in place on purpose."""
