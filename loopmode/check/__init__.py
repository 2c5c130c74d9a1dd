"""The user's check: running it, reading its result, and protecting it."""
