"""Views of a report as text or values. No I/O."""
