"""`loop apply`, and what `loop end` does with a worktree."""

from collections.abc import Callable
from dataclasses import dataclass

from loopmode.check.protection import Protection
from loopmode.core.errors import UsageError
from loopmode.core.paths import Change
from loopmode.core.state import State, died
from loopmode.core.text import count, plain, some
from loopmode.files.checkout import entry_on_disk
from loopmode.files.project_copy.git_worktree import Worktree
from loopmode.files.snapshots import EMPTY, Snapshots
from loopmode.files.workspace import Workspace
from loopmode.files.worktree import worktree_folder
from loopmode.runner.stopping import tidy_interrupted
from loopmode.secrets.sources import masker
from loopmode.ship.apply import Conflict, carry_out, plan_merge, work_in
from loopmode.ship.history import read_history
from loopmode.ship.leftovers import unsaved_files
from loopmode.store import config, log
from loopmode.store.layout import Layout
from loopmode.views import words

Say = Callable[[str], None]


@dataclass(frozen=True)
class _Contents:
    """What a worktree holds."""

    tree: str
    work: list[Change]  # Since its origin, which each apply moves up.
    unsaved: list[str]


def apply(layout: Layout, say: Say) -> None:
    """Merge the worktree's work into the checkout's files."""
    current = Layout(layout.project)
    with log.exclusive(current):
        if died(log.catch_up(current).state):  # Which puts back what its last turn tampered with.
            tidy_interrupted(current)
        state = log.catch_up(layout).state
        worktree = _existing_worktree(layout, state)
        contents = _read(layout, worktree)
        try:
            planned = plan_merge(layout.project, layout.site.store, contents.work)
        except Conflict as conflict:
            raise UsageError(
                f"nothing was changed: the run's changes to {some(conflict.paths)} conflict with yours. "
                f"Make each the same here and in {worktree.folder}, and try again. Or use `loop ship` and `git merge`."
            ) from None
        carry_out(layout.project, Snapshots(layout.site.store), planned)
        layout.origin.write_text(contents.tree)
        paths = [change.path for change in planned]
        done = _outcome(paths, _undone(layout, state))
        with log.Log(layout, mask := masker(layout)) as writer:
            writer.notice(done)
        say(mask(plain(done)))
        if state.turn and paths:
            say(f"That includes iteration {state.turn.iteration}, which was stopped before its check.")
        if layout.archived and (said := remove_if_applied(layout)):
            say(plain(said))
        elif contents.unsaved:
            say(
                mask(plain(f"Not applied, being in no snapshot: {some(contents.unsaved)}. They are in {worktree.top}."))
            )


def _undone(layout: Layout, state: State) -> list[str]:
    """The files that the turns changed, and that the checkout has as they were before, as after a `git reset`."""
    changes = work_in(read_history(layout, state).changes(), protected={})
    return [change.path for change in changes if entry_on_disk(layout.project, change.path) == change.old]


def _outcome(applied: list[str], undone: list[str]) -> str:
    said = [f"Applied {count(len(applied), 'file')}: {some(applied)}"] if applied else []
    if undone:
        said.append(f"Not applied again, since you undid it: the work on {some(undone)}. `loop ship` still has it.")
    return "\n".join(said) or "Your files already hold the work."


def remove_if_applied(layout: Layout) -> str | None:
    """Remove an archived run's worktree if it holds nothing that the checkout lacks. Says what became of it."""
    state = log.catch_up(layout).state
    folder = worktree_folder(layout, state)
    if folder is None or not folder.is_dir():
        return None
    kept = f"The work is {words.where_the_work_is(str(folder), layout.archived)}"
    try:
        worktree = _existing_worktree(layout, state)
        contents = _read(layout, worktree)
        if plan_merge(layout.project, layout.site.store, contents.work):
            return kept
        if contents.unsaved:
            return f"The worktree {worktree.top} is kept, since only it has {some(contents.unsaved)}."
        worktree.remove()
    except (Conflict, UsageError, OSError):
        return kept
    return "The worktree held nothing that your files lack, and was removed."


def _existing_worktree(layout: Layout, state: State) -> Worktree:
    folder = worktree_folder(layout, state)
    if folder is None:
        raise UsageError(
            "this run has no worktree: its work is already in your files. `loop ship` makes a branch of it."
        )
    worktree = Worktree.of(layout, state)
    if not folder.is_dir() or worktree.fresh_mark.exists():
        fix = "`loop ship --run NAME` still has its work" if layout.archived else "`loop resume` makes it again"
        raise UsageError(f"the run's worktree {folder} is gone. {fix}.")
    return worktree


def _read(layout: Layout, worktree: Worktree) -> _Contents:
    settings = config.load_settings(layout)
    workspace = Workspace(layout.site, worktree.folder, lambda: settings, notice=lambda _: None)
    protected = Protection(workspace).entries()
    tree, origin = workspace.snapshot(), layout.origin.read_text() if layout.origin.exists() else ""
    if not (origin and workspace.snapshots.can_show(origin, tree)):
        raise UsageError(f"the snapshot that the worktree began with was lost. Merge {worktree.folder} with git.")
    stored = {worktree.checkout.prefix + change.path: change.new for change in workspace.changes(EMPTY, tree)}
    return _Contents(tree, work_in(workspace.changes(origin, tree), protected), unsaved_files(worktree, stored))
