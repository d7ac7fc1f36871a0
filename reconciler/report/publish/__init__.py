"""Sends a report out: to the log, as Events, and to the Pushgateway."""
