"""Chooses the replicas that go, by what Ray says they hold."""
