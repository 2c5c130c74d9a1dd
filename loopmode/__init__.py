"""Keeps a coding agent working on a goal, unattended, until a check says it is done."""

__version__ = "0.2.0"
