"""Frozen values in the words of the domain. No I/O, and no raw API dictionaries."""
