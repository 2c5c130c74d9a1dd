"""Confines whatever runs the project's code. It stops accidents, and is no security boundary."""
