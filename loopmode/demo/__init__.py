"""A scripted agent and its small project."""
