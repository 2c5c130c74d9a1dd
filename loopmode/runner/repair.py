"""Carrying on after the link or the run's data was deleted.

The link goes with any `git clean -x`. The data can be reached only with the sandbox off: by `rm -rf ~` or, where it
stays with the project, by `rm -rf .git`.
"""

from contextlib import suppress

from loopmode.core.errors import UsageError
from loopmode.runner.run import Run
from loopmode.secrets import sources
from loopmode.store import config, location
from loopmode.store.documents import write_atomically


def back_up_operator_files(run: Run) -> None:
    """Keep copies of the settings, specs and feedback, so that deleting them rids no agent of its task."""
    layout = run.layout
    with suppress(OSError, UsageError):
        config.store_settings(layout, {}, run.mask)  # Which takes out a secret that was typed in.
    for path in (layout.config, layout.private_settings, layout.specs, layout.feedback):
        with suppress(FileNotFoundError):
            run.backups[path] = path.read_bytes()


def repair(run: Run) -> None:
    """Make again whatever is missing."""
    if not run.layout.project.is_dir():
        _refuse_if_moved(run)
    run.safeguards.require_own_folder()
    run.layout.create()
    if not run.log.is_deleted():
        return
    run.log.recreate()
    run.site.environment.install_loop()
    run.transcripts.recreate()
    sources.learn(run.mask, run.layout, run.site.folder)
    run.delivery.recreate()
    for path, content in run.backups.items():
        write_atomically(path, content)
    run.notice(
        f"{run.layout.data} was deleted. The log, the state, the settings, the queue, specs and feedback are back. "
        "Lost: earlier snapshots, transcripts, checkpoints, notes, prompt overrides and archived runs."
    )


def _refuse_if_moved(run: Run) -> None:
    """A project that was moved is not lost, so nothing may make its old folder again."""
    owner = location.owner_of(run.layout.data)
    if owner and (moved := owner.folder if owner.folder.is_dir() else location.new_name(owner)):
        raise UsageError(f"the project was moved to {moved}. Move it back, or run `loop stop` and `loop resume` there.")
