"""Carries steps out. Only `annotate.py`, which no run uses, edits a RayService."""
