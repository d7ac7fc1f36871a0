"""A real Kubernetes node that runs Ray, without Docker, sealed off from the machine."""
