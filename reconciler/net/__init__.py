"""HTTP through the Kubernetes client, for the API server and for the Pushgateway."""
