"""Readers of the summaries that test runners, linters and benchmarks print."""
