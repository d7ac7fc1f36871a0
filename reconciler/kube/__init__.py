"""The edge to the API server, and the only code that knows the Kubernetes client."""
