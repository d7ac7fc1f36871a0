"""Drives the other packages: one service's loop, a pass over the fleet, and passes until ready."""
