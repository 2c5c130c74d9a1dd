"""What becomes of a run's work: its whole diff, a branch for a pull request, and a worktree's merge."""
