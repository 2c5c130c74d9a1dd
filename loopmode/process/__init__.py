"""Starting child processes, and ending all that they started."""
