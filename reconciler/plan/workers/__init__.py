"""Makes the target of a `graceful` plan, from Ray's answer."""
