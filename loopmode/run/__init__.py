"""The steps that the runner takes, and what they need."""
