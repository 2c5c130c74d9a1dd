"""One part of the operating system in each module."""
