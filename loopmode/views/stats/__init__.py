"""`loop stats`."""
