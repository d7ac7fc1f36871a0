"""Reads what users write: desired specs, annotations and manifests. No I/O."""
