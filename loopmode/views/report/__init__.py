"""`loop report`."""
