"""Runs the check and reads its result: pass, fail or error, and perhaps a score."""

import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from loopmode.check.output import CheckOutput
from loopmode.check.score import median
from loopmode.core.durations import show_duration
from loopmode.core.records import Check, CheckStatus
from loopmode.core.settings import Settings
from loopmode.process.commands import Commands
from loopmode.process.spawn import KeeperError, shell

_CANNOT_RUN = {126: "the command is not executable", 127: "the command was not found"}
# A shell reports a killed command as 128 + n. Other such codes are more likely a count of failures.
_KILLS = (signal.SIGHUP, signal.SIGINT, signal.SIGABRT, signal.SIGBUS, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM)


def _status(code: int | None, timeout: float) -> tuple[CheckStatus, str]:
    if code is None:
        return "error", f"timed out after {show_duration(timeout)}"
    if code < 0 or code - 128 in _KILLS:
        return "error", f"killed by signal {-code if code < 0 else code - 128}"
    if code in _CANNOT_RUN:
        return "error", f"exit {code}: {_CANNOT_RUN[code]}"
    return ("fail", f"exit {code}") if code else ("pass", "")


def run_check(
    commands: Commands,
    command: str,
    settings: Settings,
    *,
    folder: Path,
    env: Mapping[str, str],
    mask: Callable[[str], str],
) -> tuple[Check, str]:
    """Run a check, and return its result and a longer excerpt of its output.

    Of several runs, every one must pass, one error makes the whole an error, and most must give a score.
    """
    began = time.monotonic()
    scored: list[Check] = []
    shown, excerpt = Check(), ""
    for _ in range(settings.check_runs):
        check, output = _run_once(commands, command, settings, folder, env, mask)
        if check.check != "pass" or shown.check != "fail":
            shown, excerpt = check, output
        if check.check == "error":
            scored.clear()
            break
        if check.score is not None:
            scored.append(check)
    if 2 * len(scored) > settings.check_runs:
        score = median([check.score for check in scored if check.score is not None])
        shown = replace(shown, score=score, score_source=scored[-1].score_source)
    else:
        shown = replace(shown, score=None, score_source=None)
    return replace(shown, check_seconds=round(time.monotonic() - began, 3)), excerpt


def _run_once(
    commands: Commands,
    command: str,
    settings: Settings,
    folder: Path,
    env: Mapping[str, str],
    mask: Callable[[str], str],
) -> tuple[Check, str]:
    output = CheckOutput(command, settings, mask)
    try:
        code = commands.run(shell(command), cwd=folder, env=env, timeout=settings.check_timeout, on_output=output.add)
    except KeeperError:
        raise  # A fault of ours is no result of the check's.
    except OSError as error:
        return output.result("error", f"could not be started: {error}")
    return output.result(*_status(code, settings.check_timeout))
