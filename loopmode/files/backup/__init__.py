"""Backups of what no snapshot holds: the repository, ignored files, and permissions."""
