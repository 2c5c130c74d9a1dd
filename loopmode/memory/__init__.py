"""What a run remembers: history, checkpoints, notes, specs and feedback."""
