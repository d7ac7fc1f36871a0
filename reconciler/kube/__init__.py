"""The API server's verbs and logins, on the Kubernetes client."""
