"""What every layer needs: errors, safe text, the deadline, retries and threads."""
