"""The version of what `loop` stores."""

from loopmode.core.errors import UsageError

FORMAT_VERSION = 2


def require_known_format(version: object) -> None:
    """Refuse what a later release stored, since reading it could mislead and writing to it could damage it."""
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(
            f"this run is stored in format {version}, and this `loop` reads up to format {FORMAT_VERSION}. "
            "Upgrade loopmode to open it."
        )
