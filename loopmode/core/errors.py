"""The exceptions and error numbers that the runner expects. Any other is a bug."""

import errno

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class UsageError(Exception):
    """Bad input or a setup fault. The message names the cause and the fix, and the exit code is 2."""


class Stopped(Exception):
    """The operator stopped the run in the middle of a step. Its result is thrown away, and `resume` repeats it."""
