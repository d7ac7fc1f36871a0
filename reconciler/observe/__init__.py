"""Reads the cluster into snapshots. Raw API dictionaries stop here."""
