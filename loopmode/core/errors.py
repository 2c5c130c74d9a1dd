"""The one exception that reaches the user as a message."""


class UsageError(Exception):
    """Bad input or a setup fault. The message names the cause and the fix, and the exit code is 2."""
