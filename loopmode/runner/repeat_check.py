"""Runs the check again for `core.measuring`: on a turn's files, or on those from before it, swapped in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from loopmode.core.measuring import Measured
from loopmode.core.paths import Change, is_note
from loopmode.core.records import Check, Swap
from loopmode.core.text import number, some
from loopmode.files import checkout
from loopmode.files.snapshots import ID_DIGITS
from loopmode.runner.run import Run


class Readings:
    """`tree` is a snapshot of the files as they are, and `undo` leads from there to those from before the turn."""

    def __init__(self, run: Run, iteration: int, tree: str, undo: Sequence[Change] = ()) -> None:
        self.tree = tree
        self._run, self._iteration, self._undo = run, iteration, undo

    def candidate(self) -> Check:
        result = self._run.site.checker.check(self._run.settings, self._iteration, self.tree)
        self.tree = result.tree
        return result.check

    def incumbent(self) -> Check:
        with self._swapped():
            return self._run.site.checker.check(self._run.settings, self._iteration).check

    @contextmanager
    def _swapped(self) -> Iterator[None]:
        """The swap is on disk in the log before any file is touched, so that recovery brings the candidate back."""
        run, workspace = self._run, self._run.site.workspace
        run.log.append(Swap(iteration=self._iteration, candidate=self.tree))
        run.log.flush(durable=True)
        try:
            checkout.apply(workspace.folder, workspace.snapshots, self._undo)
            yield
        finally:
            end_swap(run)
            self.tree = run.site.snapshot()


def end_swap(run: Run) -> None:
    """Bring a turn's files back, if the log says that they are swapped out. Safe to repeat."""
    swap, turn, end, workspace = run.state.swap, run.state.turn, run.state.turn_end, run.site.workspace
    if swap is None or turn is None or end is None:
        return
    paths = workspace.snapshots.changed_paths(turn.before, end.after)
    redo = [
        change
        for change in workspace.changes(turn.before, swap.candidate)
        if change.path in paths and not is_note(change.path, run.settings.notes)
    ]
    if spared := checkout.apply(workspace.folder, workspace.snapshots, redo).spared:
        run.notice(
            f"{some(spared)} changed while the files from before the turn were being measured, and is left as it is. "
            f"For the turn's files: loop restore {swap.candidate[:ID_DIGITS]}"
        )
    run.log.append(Swap(iteration=swap.iteration, candidate=swap.candidate, over=True))


def tell_of_noise(run: Run, measured: Measured) -> None:
    """Say so when the check first proves noisy or flaky."""
    known, found = run.state.noise, measured.noise
    if found and found.flaky and not known.flaky:
        run.notice("The check is flaky: the same files have both passed and failed. A pass must now repeat more often.")
    if found and any(found.differences) and not any(known.differences):
        run.notice(
            f"The check is noisy: scores of the same files differ by up to {number(max(found.differences))}. "
            "A score that matters is now measured again."
        )
