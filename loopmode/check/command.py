"""Runs the check and reads its result: pass, fail or error, and perhaps a score."""

import codecs
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from loopmode.check.score import ScoreReader, median
from loopmode.core.durations import show_duration
from loopmode.core.records import Check, CheckStatus
from loopmode.core.settings import Settings
from loopmode.core.text import head, plain, tail
from loopmode.process.commands import Commands
from loopmode.process.spawn import Stderr, Stdout, shell

OUTPUT_CHARACTERS = 2_000
EXCERPT_CHARACTERS = 32_000
_KEPT_CHARACTERS = 2 * EXCERPT_CHARACTERS  # So that a secret across the excerpt's start is still whole when masked.
_CANNOT_RUN = {126: "the command is not executable", 127: "the command was not found"}
# A shell reports a killed command as 128 + n. Other such codes are more likely a count of failures.
_KILLS = (signal.SIGHUP, signal.SIGINT, signal.SIGABRT, signal.SIGBUS, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM)


class _Output:
    def __init__(self, score_regex: str | None) -> None:
        self.reader = ScoreReader(score_regex)
        self._decoders = {kind: codecs.getincrementaldecoder("utf-8-sig")("replace") for kind in (Stdout, Stderr)}
        self._end = ""

    def add(self, output: Stdout | Stderr) -> None:
        text = self._decoders[type(output)].decode(output.data)
        self.reader.feed(text, type(output))
        self._end = (self._end + text)[-_KEPT_CHARACTERS:]

    def excerpt(self, mask: Callable[[str], str]) -> str:
        return tail(mask(plain(self._end)).strip("\n"), EXCERPT_CHARACTERS)


def _status(code: int | None, timeout: float) -> tuple[CheckStatus, str]:
    if code is None:
        return "error", f"timed out after {show_duration(timeout)}"
    if code < 0 or code - 128 in _KILLS:
        return "error", f"killed by signal {-code if code < 0 else code - 128}"
    if code in _CANNOT_RUN:
        return "error", f"exit {code}: {_CANNOT_RUN[code]}"
    return ("fail", f"exit {code}") if code else ("pass", "")


def _result(status: CheckStatus, detail: str, output: _Output, mask: Callable[[str], str]) -> tuple[Check, str]:
    output.reader.finish()
    score = None if status == "error" else output.reader.score
    if status != "error" and (line := output.reader.unreadable):
        warning = f'"{head(mask(line), 80)}" is not a score: it needs one finite number, such as 1234.5'
        detail = f"{detail}; {warning}" if detail else warning
    excerpt = output.excerpt(mask)
    return Check(check=status, score=score, check_detail=detail, check_output=tail(excerpt, OUTPUT_CHARACTERS)), excerpt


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
    scores: list[float] = []
    shown: tuple[Check, str] = Check(), ""
    for _ in range(settings.check_runs):
        output = _Output(settings.score_regex)
        try:
            code = commands.run(
                shell(command), cwd=folder, env=env, timeout=settings.check_timeout, on_output=output.add
            )
        except OSError as error:
            latest = _result("error", f"could not be started: {error}", output, mask)
        else:
            latest = _result(*_status(code, settings.check_timeout), output, mask)
        if latest[0].check != "pass" or shown[0].check != "fail":
            shown = latest
        if latest[0].check == "error":
            scores.clear()
            break
        if latest[0].score is not None:
            scores.append(latest[0].score)
    score = median(scores) if 2 * len(scores) > settings.check_runs else None
    return replace(shown[0], score=score, check_seconds=round(time.monotonic() - began, 3)), shown[1]
