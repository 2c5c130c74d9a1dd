"""One try at the goal: a turn, then its check. It takes and returns plain data, and knows nothing of the run."""
