"""Makes a run's worktree, before the run's other parts are opened in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loopmode.attempt.setup import command_texts
from loopmode.core.errors import Stopped, UsageError
from loopmode.core.settings import Settings
from loopmode.files.project_copy.copy import Isolation
from loopmode.files.project_copy.git_worktree import Worktree
from loopmode.files.worktree import worktree_folder
from loopmode.store.layout import Layout
from loopmode.store.log import Log, catch_up


@contextmanager
def open_worktree(
    layout: Layout, settings: Settings, log: Log, is_stopping: Callable[[], bool]
) -> Iterator[tuple[Worktree | None, Isolation]]:
    """The worktree, if the run has one. That of a run which is refused before its first start is removed again."""
    if not settings.worktree:
        yield None, Isolation()
        return
    worktree = Worktree.of(layout, log.state)
    try:
        yield worktree, _make(worktree, settings, is_stopping)
    except UsageError:
        if log.state.start is None:
            with suppress(OSError):
                worktree.remove()
            layout.origin.unlink(missing_ok=True)
        raise


def existing_site(layout: Layout, settings: Settings) -> tuple[Path, Isolation]:
    """The run's worktree as it is, or else the project, for a command that only looks."""
    state = catch_up(layout).state
    folder = worktree_folder(layout, state)
    if folder is None or not folder.is_dir():
        return layout.project, Isolation()
    return folder, Worktree.of(layout, state).copy.isolate(
        list(command_texts(settings, folder).values()), lambda: False
    )


def _make(worktree: Worktree, settings: Settings, is_stopping: Callable[[], bool]) -> Isolation:
    try:
        worktree.ensure(is_stopping)
        return worktree.copy.isolate(list(command_texts(settings, worktree.folder).values()), is_stopping)
    except Stopped as stopped:
        raise UsageError("stopped while the worktree was being made. Start it again to go on.") from stopped
