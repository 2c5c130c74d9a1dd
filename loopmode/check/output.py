"""Reads a check's output as it streams by: its score from the first source that applies, its counts, and its end."""

import codecs
import re
from collections.abc import Callable

from loopmode.check.counts.reader import CountsReader
from loopmode.check.score import ScoreReader, parse_number
from loopmode.core.counts import Counts
from loopmode.core.records import Check, CheckStatus
from loopmode.core.settings import Settings
from loopmode.core.text import head, plain, tail
from loopmode.process.child import Stderr, Stdout

OUTPUT_CHARACTERS = 2_000
EXCERPT_CHARACTERS = 32_000
LINE_CHARACTERS = 1_000  # A summary is at the start of its line, so the rest of a longer one is dropped.
_KEPT_CHARACTERS = 2 * EXCERPT_CHARACTERS  # So that a secret across the excerpt's start is still whole when masked.
_METRIC = re.compile(r"\s*METRIC\s+([^\s=]{1,100})\s*=(.*)")


class CheckOutput:
    def __init__(self, command: str, settings: Settings, mask: Callable[[str], str]) -> None:
        self._command, self._settings, self._mask = command, settings, mask
        self._scores, self._counts = ScoreReader(settings.score_regex), CountsReader()
        self._metric_name = settings.metric
        self._metric: re.Match[str] | None = None
        self._decoders = {kind: codecs.getincrementaldecoder("utf-8-sig")("replace") for kind in (Stdout, Stderr)}
        self._unfinished_lines = dict.fromkeys(self._decoders, "")
        self._end = ""

    def add(self, output: Stdout | Stderr) -> None:
        stream = type(output)
        text = self._decoders[stream].decode(output.data)
        self._scores.feed(text, stream)
        self._end = (self._end + text)[-_KEPT_CHARACTERS:]
        whole, ended, rest = (self._unfinished_lines[stream] + text).rpartition("\n")
        self._unfinished_lines[stream] = rest[rest.rfind("\r", 0, -1) + 1 :][:LINE_CHARACTERS]
        if ended:
            self._read_lines(whole)

    def result(self, status: CheckStatus, detail: str) -> tuple[Check, str]:
        """The result, and a longer excerpt of the output."""
        self._scores.finish()
        for rest in self._unfinished_lines.values():
            self._read_lines(rest)
        excerpt = tail(self._mask(plain(self._end)).strip("\n"), EXCERPT_CHARACTERS)
        shown = tail(excerpt, OUTPUT_CHARACTERS)
        if status == "error":
            return Check(check=status, check_detail=detail, check_output=shown), excerpt
        counts = self._counts.result(self._command, passed=status == "pass")
        source, score, unreadable = self._score(counts)
        if unreadable:
            warning = f'"{head(self._mask(unreadable), 80)}" is not a score: it needs one finite number, such as 1234.5'
            detail = f"{detail}; {warning}" if detail else warning
        check = Check(
            check=status,
            score=score,
            check_detail=detail,
            check_output=shown,
            counts=counts,
            score_source=None if score is None else source,
        )
        return check, excerpt

    def _read_lines(self, text: str) -> None:
        if "\r" in text:  # What a progress bar wrote over is gone.
            text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
        has_metric = "METRIC" in text
        for line in (plain(text) if "\x1b" in text else text).split("\n"):
            self._counts.feed(line)
            if has_metric and (metric := _METRIC.fullmatch(line)):
                self._metric_name = self._metric_name or metric[1]
                if metric[1] == self._metric_name:
                    self._metric = metric

    def _score(self, counts: Counts | None) -> tuple[str, float | None, str | None]:
        """The first source that applies, its score, and what it printed if that is no number."""
        scores, settings = self._scores, self._settings
        if settings.score_regex:
            return "regex", scores.score, scores.unreadable
        if scores.score is not None or scores.unreadable:
            return "SCORE", scores.score, scores.unreadable
        if self._metric:
            value = parse_number(self._metric[2])
            return f"METRIC {self._mask(self._metric[1])}", value, self._metric[0].strip() if value is None else None
        if settings.metric:
            return "METRIC", None, None
        if settings.minimize:
            return "hyperfine", self._counts.hyperfine_ms, None
        return "counts", counts.score if counts else None, None
