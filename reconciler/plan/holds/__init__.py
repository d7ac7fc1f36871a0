"""Drift that is deliberately left."""
