"""`make bench`: whole processes, side by side, on a real API server."""
