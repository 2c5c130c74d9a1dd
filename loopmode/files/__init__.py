"""The project's files: snapshots, reverts, commits and worktrees."""
