"""Finds the scripts that a check command names, whatever launches them."""

import functools
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress

SUFFIXES = (
    ".sh", ".bash", ".zsh", ".ksh", ".fish", ".bats", ".ps1", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl",
    ".php", ".lua", ".r", ".jl", ".exs", ".go", ".java", ".kts", ".swift", ".awk", ".mk",
)  # fmt: skip
_OPERATORS = "();<>|&\n`"


def check_scripts(command: str, is_script: Callable[[str], bool]) -> list[str]:
    """The scripts with the word `check` in their name. An absolute path that exists stays absolute."""
    return sorted({path for places in _candidates(command) if (path := next(filter(is_script, places), None))})


@functools.lru_cache(maxsize=4)
def _candidates(command: str) -> list[list[str]]:
    """For each word and each folder that the command may be in by then, where the file may be, the likeliest first."""
    found, folders, words = [], [""], list(_words(command))
    for previous, word in zip(["", *words], words, strict=False):
        path = word.replace(".", "/") + ".py" if previous == "-m" else word.rpartition("=")[2]
        if previous in ("cd", "pushd"):
            folders += [word, posixpath.join(folders[-1], word)]
        elif "check" in map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", posixpath.basename(path))):
            found += [_tails(posixpath.normpath(posixpath.join(folder, path))) for folder in dict.fromkeys(folders)]
    return found


def _tails(path: str) -> list[str]:
    """A path and, if it starts as `$ROOT/ci/check.sh` or a container's `/app/check.sh` does, each of its endings."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts) if path[0] in "/~" or "$" in path else 1)]


def _words(command: str) -> Iterator[str]:
    """A command's words, also those inside a quoted command, but not the target of a redirect."""
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    with suppress(ValueError):  # An unclosed quote, which the shell will report.
        for token in lexer:
            if token.strip(_OPERATORS):
                yield token
                if token != command and re.search(r"[\s();|&`]", token):
                    yield from _words(token)
            elif token.endswith((">", ">&", ">|")):
                lexer.get_token()
