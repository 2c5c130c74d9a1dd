"""`loop restore`."""

from collections.abc import Callable

from loopmode.check.protection import Protection
from loopmode.core.errors import UsageError
from loopmode.core.state import State, died
from loopmode.core.text import count, plain, some
from loopmode.files.commits import note_restored
from loopmode.files.merge_advice import how_to_merge
from loopmode.files.snapshots import ID_DIGITS
from loopmode.files.workspace import Workspace
from loopmode.files.worktree import work_folder
from loopmode.process.commands import Commands
from loopmode.process.spawn import Spawner
from loopmode.runner.rewind import rewind
from loopmode.runner.sandboxing import git_for_worktrees
from loopmode.runner.snapshot_names import Target, require_snapshots, target
from loopmode.runner.stopping import tidy_interrupted
from loopmode.secrets.sources import masker
from loopmode.store import config, log
from loopmode.store.layout import Layout


def restore(layout: Layout, name: str, say: Callable[[str], None]) -> None:
    """Bring back the files of an iteration, of the best one, or of a snapshot that is named by its id."""
    current = Layout(layout.project)
    with log.exclusive(current):
        wanted = target(layout, log.catch_up(layout).state, name)
        if died(log.catch_up(current).state):  # Its last turn is recorded first, or the restore would be its work.
            tidy_interrupted(current)
        mask = masker(layout)
        with log.Log(layout, mask) as writer:

            def notice(message: str) -> None:
                writer.notice(message)
                say(mask(plain(message)))

            _restore(layout, writer.state, wanted, notice, say)
            if wanted.iteration is not None and not layout.archived:
                rewind(layout, writer, wanted.iteration)


def _restore(
    layout: Layout, state: State, wanted: Target, notice: Callable[[str], None], say: Callable[[str], None]
) -> None:
    settings = config.load_settings(layout)
    folder = work_folder(layout, state)
    if not folder.is_dir():
        raise UsageError(f"the run's worktree {folder} is gone. `loop resume` makes it again.")
    workspace = Workspace(layout.site, folder, lambda: settings, notice=notice)
    protection = Protection(workspace)  # Which has ignored files that are protected stored as well.
    present = workspace.snapshot()
    if present == wanted.tree:
        say(f"The files are already those of {wanted.label}.")
        return
    require_snapshots(layout, present, wanted.tree)
    # Said first, so that it is known even if the restore is cut short.
    notice(f"Restoring {wanted.label}. To undo: loop restore {present[:ID_DIGITS]}")
    if workspace.repository and wanted.is_the_runs:
        note_restored(layout.site, wanted.tree)
    applied = workspace.restore(present, wanted.tree)
    notice(f"Restored {count(len(applied.done), 'file')}" + (f": {some(applied.done)}" if applied.done else "."))
    if applied.spared:
        notice(f"Left alone, being ignored or in no snapshot: {some(applied.spared)}")
    if protected := sorted(set(applied.done).intersection(protection.paths())):
        notice(f"That changed {some(protected)}, which is protected. A resumed run takes this version for yours.")
    if folder != layout.project:
        with Spawner("restore") as spawner:
            git = git_for_worktrees(layout, settings, Commands(spawner), notice)
            notice(how_to_merge(layout, folder, workspace.snapshot(), git, protection.entries()))
