"""Real Argo CD, and the Git repositories that it reads."""
