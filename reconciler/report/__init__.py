"""Views of a report: logs, Events, metrics, the table and JSON."""
