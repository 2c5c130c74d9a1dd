"""Running the user's check: for the baseline, after a turn, and when something changed between turns."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from loopmode.check.command import run_check
from loopmode.core import policy
from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.records import Baseline, Check, Recheck
from loopmode.core.settings import Settings
from loopmode.core.text import plain, some
from loopmode.files import fingerprint
from loopmode.process import spawn
from loopmode.runner.poll import attend
from loopmode.runner.run import Run
from loopmode.specs import specs

COMMAND_OUTPUT_BYTES = 4000


class Stopped(Exception):
    """The operator stopped the run in the middle of a step. Its result is thrown away, and `resume` repeats it."""


def scale_of(settings: Settings) -> str:
    return hashlib.sha256(repr((settings.check, settings.score_regex, settings.minimize)).encode()).hexdigest()[:12]


def measure(run: Run, iteration: int, command: str | None, settings: Settings | None = None) -> tuple[Check, str]:
    """The result, and a longer excerpt of the output."""
    if not command:
        return Check(), ""
    if tampered := run.workspace.tampered():
        detail = run.mask(plain(
            f"not run: {some(tampered)} is protected, was changed, and cannot be put back. "
            "Make its folder writable, or remove what is in its place"
        ))  # fmt: skip
        return Check(check="error", check_detail=detail), ""
    run.forget_snapshot()
    found = run_check(
        run.spawner, command, settings or run.settings, folder=run.environment.folder,
        env=run.environment.environment(iteration),
        mask=run.mask, wake=(run.control.wakeup.descriptor,), cancelled=lambda: attend(run),
    )  # fmt: skip
    if found is None:
        raise Stopped
    return found


def check_and_record(run: Run, iteration: int) -> Check:
    check, output = measure(run, iteration, run.settings.check)
    if check.check:
        run.transcripts.begin(iteration)
        run.transcripts.add("check", f"{check.check} ({check.check_detail})\n{output}")
        run.transcripts.flush()
    return check


def take_baseline(run: Run) -> None:
    before = run.snapshot(or_the_last=True)
    run.workspace.note_uncommitted()
    check = check_and_record(run, 0)
    if check.check == "error" and check.check_seconds >= run.settings.check_timeout:
        limit = show_duration(run.settings.check_timeout)
        raise UsageError(f"the check timed out after {limit}, before any turn. Raise --check-timeout, or speed it up.")
    tree = run.snapshot(or_the_last=True)
    writes = fingerprint.baseline_writes(run.workspace.changes(before, tree))
    run.workspace.first_seen(fingerprint.UNTOUCHED, 0)
    run.log(Baseline(**vars(check), tree=tree, scale=scale_of(run.settings), check_writes=writes))
    run.workspace.offer_undo("The check", before, tree)
    if check.check == "error":
        run.notice(f"Warning: the check cannot run ({check.check_detail}). Going on, in case the goal is to write it.")
    elif run.settings.target is not None and check.score is None:
        run.notice("Warning: the check printed no `SCORE: <number>` line, and --target needs one.")


def files_before_turn(run: Run) -> str:
    """Snapshot the files. If they or the check changed, it runs again, so that the turn gets no credit or blame."""
    tree, state, settings = run.snapshot(or_the_last=True), run.state, run.settings
    edited = tree != state.tree
    if edited:
        run.workspace.note_user_changes(state.tree, tree)
    if scale_of(settings) != state.scale or (edited and settings.check):
        check = check_and_record(run, state.iteration + 1)
        tree = run.snapshot(or_the_last=True)
        new_best = policy.is_new_best(check, state, settings)
        run.log(Recheck(**vars(check), tree=tree, scale=scale_of(settings), new_best=new_best))
    return tree


def judge_specs(run: Run, iteration: int) -> None:
    def verify(command: str) -> tuple[bool, str]:
        check, _ = measure(run, iteration, command, replace(run.settings, check_runs=1))
        return check.check == "pass", f"{check.check_detail}\n{check.check_output}".strip()

    specs.judge(run.layout, verify)


def run_with_hooks(run: Run, argv: Sequence[str]) -> tuple[int, str]:
    """A git command whose hooks are the user's code, and so may hang or leave processes like a check."""
    output = bytearray()

    def collect(piece: spawn.Stdout | spawn.Stderr) -> None:
        output[:] = (output + piece.data)[-COMMAND_OUTPUT_BYTES:]

    run.forget_snapshot()
    finished = spawn.run(
        run.spawner, argv, cwd=run.environment.folder,
        env=run.environment.inherited, timeout=run.settings.tool_timeout,
        on_output=collect, wake=(run.control.wakeup.descriptor,), cancelled=lambda: attend(run),
    )  # fmt: skip
    if finished.cancelled:
        raise Stopped
    text = run.mask(plain(output.decode(errors="replace")))
    return (1, f"{text}\n(timed out)") if finished.code is None else (finished.code, text)
