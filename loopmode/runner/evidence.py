"""Gathers what the policy needs to know about a turn's changes: which are work, and which call for a review."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from loopmode.attempt.job import Result
from loopmode.check import file_kinds
from loopmode.check.doubt import Doubt
from loopmode.check.piled_up_output import without_piled_up_output
from loopmode.check.protection import programs_of
from loopmode.core import policy
from loopmode.core.completion import Requirements
from loopmode.core.measuring import Circumstances, Measured
from loopmode.core.paths import Change, is_note
from loopmode.core.records import Iteration, TurnEnd, TurnStart
from loopmode.core.state import PATHS_KEPT
from loopmode.files import fingerprint
from loopmode.files.git import GitError, split, user_git
from loopmode.files.snapshots import EMPTY, Lost
from loopmode.plan.file import all_ticked
from loopmode.prompt.review import requirements_of
from loopmode.runner import tasks
from loopmode.runner.run import Run
from loopmode.specs import specs


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The evidence for the policy, and what an iteration's record keeps of it."""

    evidence: policy.Evidence
    fingerprint: str
    check_writes: tuple[str, ...]
    rewritten: bool
    needs_recheck: bool
    is_undone: bool  # Before its check, as by `loop restore`, or by a revert that a crash kept out of the log.
    doubtful: list[Change]
    doubt: Doubt
    by_turn: list[Change]


def circumstances(run: Run, turn: TurnStart, result: Result) -> Circumstances:
    changed, end = run.site.workspace.snapshots.changed_paths, result.end
    by_turn = changed(turn.before, end.after)
    is_asked_for = (
        turn.role == "verify" or "operator" in turn.reasons or bool(end.claims or specs.open_musts(run.layout))
    )
    return Circumstances(
        same_files=result.run.checked == run.state.tree,
        edited_since=bool(changed(end.after, result.run.checked).difference(run.site.checker.protection.paths())),
        has_other_purpose=is_asked_for or all(path.endswith((".md", ".rst")) for path in by_turn),
    )


def undoes_doubtful_work(run: Run, turn: TurnStart, end: TurnEnd) -> bool:
    """Whether a review has refused the work and changed a file that was in doubt, as it does to take back a cheat."""
    if turn.role != "verify" or "LOOP_DONE" in end.markers:
        return False
    return not run.site.workspace.snapshots.changed_paths(turn.before, end.after).isdisjoint(run.state.doubtful)


def gather(run: Run, turn: TurnStart, result: Result, measured: Measured) -> Findings:
    state, end, changes = run.state, result.end, run.site.workspace.changes
    by_turn, by_check = changes(turn.before, end.after), changes(result.run.checked, result.run.tree)
    touched = {change.path for change in by_turn}
    writes = fingerprint.check_writes(by_check, by_turn, state.check_writes)
    changed_since = {change.path for change in changes(end.after, result.run.checked)}  # Put back, or the user's.
    own = [it for it in by_turn if it.path not in changed_since and not is_note(it.path, run.settings.notes)]
    work = _work(run, own, {*writes}, {*writes, *state.check_writes})
    reached = fingerprint.advance(state.fingerprint, work)
    first_seen = fingerprint.first_seen(run.layout.fingerprints, reached, turn.iteration) if work else None

    doubt = _doubt(run, measured)
    as_checked = [change for change in changes(turn.before, result.run.checked) if change.path in touched]
    doubtful = [change for change in _suspects(run, as_checked, by_check, writes) if doubt.is_doubtful(change)]
    evidence = policy.Evidence(
        measured=measured,
        files=tuple(change.path for change in by_turn),
        new_state=first_seen == turn.iteration,
        returned_to=None if first_seen == turn.iteration else first_seen,
        # After a crash, the agent's edits cannot be told from those that the user has made since.
        revertible=bool(own) and end.cut != "crash",
        doubtful=tuple(dict.fromkeys(change.path for change in doubtful)),
        edited_a_test=any(map(doubt.is_edited_test, doubtful)),
        undoes_doubtful_work=undoes_doubtful_work(run, turn, end),
    )
    unexplained = set(writes).difference(state.check_writes)
    return Findings(
        evidence=evidence,
        fingerprint=reached,
        check_writes=writes,
        rewritten=end.cut != "crash" and any(change.path in touched for change in by_check),
        needs_recheck=any(change.old and change.path in unexplained for change in by_check),
        is_undone=not own and bool((touched & changed_since).difference(run.site.checker.protection.paths())),
        doubtful=doubtful,
        doubt=doubt,
        by_turn=by_turn,
    )


def requirements(run: Run) -> Requirements:
    """What the goal asks for besides the check. A run that cannot complete needs to know only its tasks."""
    if not run.settings.has_end:
        return Requirements(tasks=tasks.task_list(run))
    asked = requirements_of(run.layout, run.state, run.site.folder / run.settings.file)
    return replace(asked, queued_rows=run.delivery.has_messages(), tasks=tasks.task_list(run))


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
        """Those that git tracks, but not a log that is tracked only since a commit of this run took it in."""
        start = state.baseline.tree if state.baseline else EMPTY
        with suppress(Lost):
            paths = [path for path in paths if not path.endswith((".log", ".out")) or snapshots.entry(start, path)]
        if paths and run.site.workspace.repository:
            with suppress(GitError):
                return split(user_git(run.site.folder, "--literal-pathspecs", "ls-files", "-z", "--", *paths[:500]))
        return ()

    check_writes = ever_written.union(state.baseline.check_writes if state.baseline else ())
    changes = [change for change in changes if change.path not in written]
    return without_piled_up_output(changes, check_writes=check_writes, read=read, tracked=tracked)


def _suspects(run: Run, by_turn: list[Change], by_check: list[Change], writes: Collection[str]) -> list[Change]:
    """The turn's changes that are not just the check's output, and tests that changed while the work was being run."""
    baseline, snapshots = run.state.baseline, run.site.workspace.snapshots
    always_written = baseline.check_writes if baseline else ()
    output = {path for path in writes if path in always_written or not file_kinds.speaks_of_tests(path)}
    tests = [change for change in by_check if change.old and file_kinds.speaks_of_tests(change.path)]

    def is_as_at_the_start(change: Change) -> bool:
        with suppress(Lost):
            return change.path in run.state.doubtful and bool(
                baseline and snapshots.entry(baseline.tree, change.path) == change.new
            )
        return False

    return [change for change in (*by_turn, *tests) if change.path not in output and not is_as_at_the_start(change)]


def _doubt(run: Run, measured: Measured) -> Doubt:
    folder, counts = run.site.folder, measured.check.counts
    programs = programs_of(run.settings.check, folder)
    return Doubt(
        read=run.site.workspace.snapshots.read_text,
        goal_file=os.path.relpath(folder / run.settings.file, folder),
        all_ticked=partial(all_ticked, (folder / run.settings.file).name),
        notes=run.settings.notes,
        programs={os.path.relpath(folder / path, folder) for path in programs.scripts | programs.recipes},
        added_tests=run.state.added_tests,
        counts_tests_only=bool(counts and counts.has_tests and counts.problems is None),
    )
