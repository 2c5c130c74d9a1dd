"""Values and decisions. Nothing here reads a file, a clock or a random number."""
