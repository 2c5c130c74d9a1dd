"""Which of a turn's changes call for a review, because the check may no longer mean what it did.

What is unknown is doubtful: only plain source, documents, notes and new tests are not.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from loopmode.check import file_kinds
from loopmode.core.paths import Change, is_note

_SYMLINK_MODE = "120000"
_SILENCER = re.compile(
    # A comment or an attribute that is addressed to a tool.
    r"(?:#|//|/\*)\s*(?:@?[\w.]+[:-]\s*|[\w.]+\s+(?=ignore\s+(?:next|file|if|else|start)\b))"
    r"(?:(?:ignore|disable|suppress|fixme|skip|off)(?![a-z])|noqa|no.?(?:cover|check)|\+SKIP)"
    r"|\b(?:noqa|nolint\w*|NOLINT\w*|nosec|NOSONAR)\b|@ts-(?:ignore|nocheck|expect-error)|/\*\s*(?:eslint|global)\s"
    r"|#\s*(?:mypy|pyright):|@\w*\.?no_type_check|//\s*(?:go:build|\+build)\b"
    r"|#!?\[\s*(?:ignore|allow|expect|should_panic|cfg_attr|cfg\((?!test\)))|```\w*,?(?:ignore|no_run|compile_fail)"
    r"|@(?:Ignore|Disabled\w*|Suppress\w*)\b|\[(?:Ignore|SuppressMessage)\b|#\s*pragma\s+(?:warning|\w+\s+diagnostic)"
    # A call that skips tests, or runs only some.
    r"|\b(?:pytest|unittest|mark)\.(?:skip\w*|xfail|importorskip|exit|expectedFailure)|\bskipTest\(|\bSkipTest\b"
    r"|\b(?:it|test|describe|context|suite)\.(?:skip|only|todo|failing)\b|\b(?:xit|xtest|xdescribe|fdescribe)\("
    r"|\b[tb]\.Skip\w*\(|\bfunc TestMain\("
    # Code that behaves differently under test, or ends the test run.
    r"|PYTEST_CURRENT_TEST|JEST_WORKER_ID|cfg!\(test\)|\bos\._exit\(|sys\.modules\b"
)
_EARLY_SUCCESS = re.compile(r"[eE]xit\s*\(\s*0?\s*\)")  # Where tests are counted, the counts show what it cuts off.


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """Sorts changes. `read` gives the text of a snapshot's entry."""

    read: Callable[[str | None], str]
    goal_file: str
    all_ticked: Callable[[str], str] = str  # Gives the goal file's text with every task ticked.
    notes: Collection[str] = ()
    programs: Collection[str] = ()  # That the check starts.
    added_tests: Mapping[str, str] = field(default_factory=dict)  # By earlier turns: path -> entry.
    counts_tests_only: bool = False  # The check counts passing tests, and no linter's problems.

    def is_doubtful(self, change: Change) -> bool:
        path = change.path
        if path == self.goal_file:
            old, new = (self.all_ticked(self.read(entry)).split() for entry in (change.old, change.new))
            return old != new
        if is_note(path, self.notes):
            return False
        if (
            path in self.programs
            or file_kinds.is_named_as_a_grader(path)
            or (change.new or "").startswith(_SYMLINK_MODE)
        ):
            return True
        if self.is_own_test(change):
            return self._gained(_SILENCER, change)
        if file_kinds.speaks_of_tests(path) or file_kinds.speaks_of_settings(path):
            return True
        if file_kinds.is_document(path):
            return self._weakens_inline_tests(change)
        if not file_kinds.is_code(path):
            return True
        if not self.counts_tests_only and (change.new is None or self._gained(_EARLY_SUCCESS, change)):
            return True
        return self._gained(_SILENCER, change) or self._weakens_inline_tests(change)

    def is_own_test(self, change: Change) -> bool:
        """Whether a turn adds a test, or changes one that is just as an earlier turn added it."""
        return file_kinds.is_test_case_file(change.path) and change.old == self.added_tests.get(change.path)

    def is_edited_test(self, change: Change) -> bool:
        """Whether a doubtful change is to a test or the goal file, which the closing message names."""
        return change.path == self.goal_file or (change.old is not None and file_kinds.speaks_of_tests(change.path))

    def _gained(self, markers: re.Pattern[str], change: Change) -> bool:
        old, new = (markers.findall(self.read(entry)) for entry in (change.old, change.new))
        return any(new.count(marker) > old.count(marker) for marker in set(new))

    def _weakens_inline_tests(self, change: Change) -> bool:
        """Whether a line of a doctest, or of a Rust file's own tests, was changed or removed."""
        old, new = (_inline_tests(change.path, self.read(entry)) for entry in (change.old, change.new))
        return not old <= new


def _inline_tests(path: str, text: str) -> set[str]:
    lines = re.findall(r"(?m)^\s*>>> .*\n.*|^\s*//[/!]\s*assert.*", text)
    if path.endswith(".rs"):
        modules = re.findall(r"(?ms)^#\[cfg\(test\)\]\s*(?:pub )?mod \w+ \{.*?^\}", text)
        lines += [line for module in modules for line in module.splitlines()]
    return {" ".join(line.split()) for line in lines if line.strip()}
