"""The commands. Each imports the Kubernetes client only once it needs a cluster."""
