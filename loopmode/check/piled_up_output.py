"""Tells output that merely piles up, such as a log, from work."""

import posixpath
from collections.abc import Callable, Collection, Sequence

from loopmode.check import file_kinds
from loopmode.core.paths import Change


def without_piled_up_output(
    changes: Sequence[Change],
    *,
    check_writes: Collection[str],
    read: Callable[[str | None], bytes],
    tracked: Callable[[list[str]], Collection[str]],
) -> list[Change]:
    """Drop lines that were appended to an untracked file, and files that were added where the check writes.

    An agent that does the same thing again and again leaves those behind, and they must not hide the repetition.
    """
    others = [change for change in changes if not _is_source_or_document(change.path)]
    appended = [change.path for change in others if _is_append(change, read)]
    piled_up = set(appended).difference(tracked(appended) if appended else ())
    piled_up.update(change.path for change in others if change.old is None and _is_beside(change.path, check_writes))
    return [change for change in changes if change.path not in piled_up]


def _is_source_or_document(path: str) -> bool:
    is_other_source = path.endswith((".sql", ".css", ".scss", ".html", ".tex", ".lean", ".v", ".proto", ".graphql"))
    return (
        is_other_source or file_kinds.is_code(path) or file_kinds.is_shell_script(path) or file_kinds.is_document(path)
    )


def _is_append(change: Change, read: Callable[[str | None], bytes]) -> bool:
    if change.old is None or change.new is None:
        return False
    old = read(change.old)
    return old.endswith(b"\n") and read(change.new).startswith(old)


def _is_beside(path: str, check_writes: Collection[str]) -> bool:
    """Whether the check writes in a file's folder. At the top, where all sorts lie, the suffix must match too."""
    folder, suffix = posixpath.dirname(path), posixpath.splitext(path)[1]
    return any(
        posixpath.dirname(written) == folder and (folder or posixpath.splitext(written)[1] == suffix != "")
        for written in check_writes
    )
