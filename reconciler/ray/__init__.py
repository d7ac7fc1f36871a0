"""Asks a cluster's Ray head what its workers hold, and has it drain them."""
