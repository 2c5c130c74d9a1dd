"""What a turn is told."""
