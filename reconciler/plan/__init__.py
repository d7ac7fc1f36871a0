"""Decides what to do. Pure: the same snapshot, policy and time give the same plan."""
