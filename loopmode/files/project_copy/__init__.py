"""A copy of the project that works like the original: its files, its dependencies, and paths that lead to itself."""
