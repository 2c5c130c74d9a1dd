"""Gathers what the policy needs to know about a turn's changes: which are work, and which call for a review."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from loopmode.attempt.job import Result
from loopmode.check import file_kinds
from loopmode.check.doubt import Doubt
from loopmode.check.piled_up_output import without_piled_up_output
from loopmode.check.protection import programs_of
from loopmode.core import policy
from loopmode.core.completion import Requirements
from loopmode.core.measuring import Measured
from loopmode.core.paths import Change, is_note
from loopmode.core.records import Iteration, TurnStart
from loopmode.core.state import PATHS_KEPT
from loopmode.files import fingerprint
from loopmode.files.git import GitError, split, user_git
from loopmode.files.snapshots import Lost
from loopmode.prompt.review import requirements_of
from loopmode.runner.run import Run


@dataclass(frozen=True)
class Findings:
    """The evidence for the policy, and what an iteration's record keeps of it."""

    evidence: policy.Evidence
    fingerprint: str
    check_writes: tuple[str, ...]
    rewritten: bool
    doubtful: list[Change]
    doubt: Doubt
    by_turn: list[Change]


def gather(run: Run, turn: TurnStart, result: Result, measured: Measured) -> Findings:
    state, end, changes = run.state, result.end, run.site.workspace.changes
    by_turn, by_check = changes(turn.before, end.after), changes(result.run.checked, result.run.tree)
    writes = fingerprint.check_writes(by_check, by_turn, state.check_writes)
    overruled = {change.path for change in changes(end.after, result.run.checked)}  # Put back, or the user's since.
    standing = [change for change in by_turn if change.path not in overruled]
    own = [change for change in standing if not is_note(change.path, run.settings.notes)]
    work = _work(run, own, {*writes}, {*writes, *state.check_writes})
    reached = fingerprint.advance(state.fingerprint, work)
    first_seen = fingerprint.first_seen(run.layout.fingerprints, reached, turn.iteration) if work else None
    doubt = _doubt(run, measured)
    doubtful = [change for change in _suspects(run, standing, by_check, writes) if doubt.is_doubtful(change)]
    evidence = policy.Evidence(
        measured=measured,
        files=tuple(change.path for change in by_turn),
        new_state=first_seen == turn.iteration,
        returned_to=None if first_seen == turn.iteration else first_seen,
        # After a crash, the agent's edits cannot be told from those that the user has made since.
        revertible=bool(own) and end.cut != "crash",
        doubtful=tuple(dict.fromkeys(change.path for change in doubtful)),
    )
    rewritten = end.cut != "crash" and not {change.path for change in by_check}.isdisjoint(evidence.files)
    return Findings(evidence, reached, writes, rewritten, doubtful, doubt, by_turn)


def requirements(run: Run) -> Requirements:
    """What the goal asks for besides the check. Only a run that can complete needs to know."""
    if not run.settings.has_end:
        return Requirements()
    asked = requirements_of(run.layout, run.state, run.site.folder / run.settings.file)
    return replace(asked, queued_rows=run.delivery.has_messages())


def with_changes(run: Run, iteration: Iteration, findings: Findings) -> Iteration:
    """An iteration's record with what stays of its changes: after a revert, only those that had to be spared."""
    state, doubt = run.state, findings.doubt
    doubtful, kept = findings.doubtful, findings.by_turn
    if iteration.reverted:
        left = run.site.workspace.snapshots.changed_paths(iteration.before, iteration.tree)
        doubtful, kept = ([change for change in some if change.path in left] for some in (doubtful, kept))
    edited_tests = {*state.edited_tests, *(change.path for change in doubtful if doubt.is_edited_test(change))}
    paths = tuple(dict.fromkeys((*(iteration.doubtful or ()), *(change.path for change in doubtful))))[:PATHS_KEPT]
    own_tests = [change for change in kept if doubt.is_own_test(change) and run.mask(change.path) == change.path]
    changed_programs = set(doubt.programs).intersection((*state.doubtful, *paths)) if iteration.new_best else set()
    return replace(
        iteration,
        doubtful=paths,
        edited_tests=tuple(sorted(edited_tests))[:PATHS_KEPT],
        added_tests={change.path: change.new for change in own_tests[:PATHS_KEPT] if change.new},
        changed_programs=tuple(sorted(changed_programs)),
    )


def _work(run: Run, changes: list[Change], written: set[str], ever_written: set[str]) -> list[Change]:
    snapshots, state = run.site.workspace.snapshots, run.state

    def read(entry: str | None) -> bytes:
        with suppress(Lost):
            return snapshots.read(entry) if entry else b""
        return b""

    def tracked(paths: list[str]) -> Collection[str]:
        if run.site.workspace.repository:
            with suppress(GitError):
                return split(user_git(run.site.folder, "--literal-pathspecs", "ls-files", "-z", "--", *paths[:500]))
        return ()

    check_writes = ever_written.union(state.baseline.check_writes if state.baseline else ())
    changes = [change for change in changes if change.path not in written]
    return without_piled_up_output(changes, check_writes=check_writes, read=read, tracked=tracked)


def _suspects(run: Run, by_turn: list[Change], by_check: list[Change], writes: Collection[str]) -> list[Change]:
    """The turn's changes that are not just the check's output, and tests that changed while the work was being run."""
    always_written = run.state.baseline.check_writes if run.state.baseline else ()
    output = {*always_written, *(path for path in writes if not file_kinds.speaks_of_tests(path))}
    tests = [change for change in by_check if change.old and file_kinds.speaks_of_tests(change.path)]
    return [change for change in (*by_turn, *tests) if change.path not in output]


def _doubt(run: Run, measured: Measured) -> Doubt:
    folder, counts = run.site.folder, measured.check.counts
    programs = programs_of(run.settings.check, folder)
    return Doubt(
        read=run.site.workspace.snapshots.read_text,
        goal_file=os.path.relpath(folder / run.settings.file, folder),
        notes=run.settings.notes,
        programs={os.path.relpath(folder / path, folder) for path in programs.scripts | programs.recipes},
        added_tests=run.state.added_tests,
        counts_tests_only=bool(counts and counts.has_tests and counts.problems is None),
    )
