"""The counts that an override from `scale` sets, and those that are restored at its end."""
