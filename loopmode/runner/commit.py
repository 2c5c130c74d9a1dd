"""`--commit`: committing an iteration, with its message."""

from dataclasses import replace

from loopmode.core.records import Iteration
from loopmode.core.text import one_line, tail
from loopmode.runner.run import Run
from loopmode.ship.messages import inert, shortened

REFUSAL_CHARACTERS = 2000


def note_authors(run: Run, iteration: Iteration) -> None:
    """Record whose changes are whose, so that --commit takes only the agent's."""
    if run.commits:
        run.commits.catch_up(is_committing=run.settings.commit)
        run.commits.note_between_turns(iteration.after, iteration.checked)
        if run.settings.commit:
            run.commits.note_turn(iteration.before, iteration.after, checked=iteration.checked, tree=iteration.tree)


def commit_iteration(run: Run, iteration: Iteration) -> Iteration:
    if run.commits is None:
        return replace(iteration, commit_refused="the folder is in no git repository")
    subject = (run.state.turn_end and run.state.turn_end.subject) or iteration.summary
    subject = inert(shortened(subject)) or "Work on the goal"
    committed = run.commits.commit(f"{subject}\n\nloop iteration {iteration.iteration}")
    refused = committed.refused and tail(run.mask(committed.refused), REFUSAL_CHARACTERS)
    if refused:
        run.notice(f"The commit was refused, and the work is kept: {one_line(refused[-300:], 300)}")
    tree = run.site.checker.snapshot_after_commands(run.settings)
    return replace(iteration, commit=committed.id, commit_refused=refused, tree=tree)
