"""HTTP, TLS and proxies, for every server that raydrift talks to."""
