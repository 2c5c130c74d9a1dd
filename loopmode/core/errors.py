"""The exception that reaches the user as a message, and the errors that are waited out."""

import errno

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class UsageError(Exception):
    """Bad input or a setup fault. The message names the cause and the fix, and the exit code is 2."""
