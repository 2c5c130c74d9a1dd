"""Owns a run: takes its steps, and writes its log."""
