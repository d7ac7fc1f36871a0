"""Carries steps out. Only `annotate.py`, which no run uses, writes a RayService."""
