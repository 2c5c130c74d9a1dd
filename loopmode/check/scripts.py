"""Finds the project's programs that a check command starts, also through its scripts, `make` and `npm`.

Any script that a command names may be started, unless that command is known only to read or edit its arguments, and a
change to it gets a review. Only a script that is surely started is protected, since that undoes an agent's work on it.
"""

import functools
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from loopmode.check.file_kinds import SHELL_SUFFIXES, is_code, words_of

SUFFIXES = (
    *SHELL_SUFFIXES, ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua", ".r", ".jl", ".exs",
    ".go", ".java", ".kts", ".swift", ".awk", ".mk",
)  # fmt: skip
_JUDGES = {
    "check", "checks", "test", "tests", "runtest", "runtests", "selftest", "typecheck", "bench", "benchmark",
    "benchmarks", "eval", "evals", "evaluate", "evaluation", "evaluator", "verify", "verifier", "validate", "grade",
    "grader", "judge", "score", "measure", "lint", "autoresearch",
}  # fmt: skip
_READERS = {
    "cat", "grep", "egrep", "fgrep", "rg", "test", "[", "[[", "wc", "diff", "cmp", "head", "tail", "ls", "echo",
    "printf", "mypy", "pyright", "ruff", "flake8", "pylint", "black", "tsc", "eslint", "prettier", "shellcheck",
    "rubocop", "gofmt", "javac", "py_compile", "pytest", "unittest", "jest", "vitest", "mocha", "rspec",
    "sed", "sort", "cp", "mv", "rm", "touch", "chmod",
}  # fmt: skip
_INTERPRETER = re.compile(r"(?:python|pypy|node|ruby|perl|php|lua)[\d.]*|deno|tsx|ts-node|Rscript|julia|java|\w*run")
_WRAPPERS = {"timeout", "time", "env", "nice", "exec", "command", "sudo", "stdbuf", "taskset", "flock", "hyperfine"}
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_OPERATORS = "();<>|&\n`"
_SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|z|k|da)?sh\b")
_STARTS_A_PROCESS = re.compile(r"^.*\b(?:subprocess|system|[pP]open|exec\w*|spawn\w*|run_path)\b.*$", re.MULTILINE)
_PIPES_INTO_A_SHELL = re.compile(r"\|\s*(?:ba|z)?sh\b|\|\s*(?:python|node)[\d.]*\s*(?:-\s*)?$")
MOST_FILES = 50


@dataclass
class Programs:
    """`read` gives a file's text, or None if there is no such file. An absolute path that exists stays absolute."""

    is_script: Callable[[str], bool]
    read: Callable[[str], str | None]
    scripts: set[str] = field(default_factory=set)
    launched: set[str] = field(default_factory=set)  # Those of them that are surely started.
    recipes: set[str] = field(default_factory=set)  # The Makefile or package.json whose commands are run.
    _followed: set[tuple[str, str]] = field(default_factory=set)

    @property
    def judges(self) -> list[str]:
        """The scripts whose names say that they judge the work."""
        named = {path: words_of(posixpath.basename(path)) for path in self.scripts}
        return sorted(
            path for path, words in named.items() if "check" in words or (_JUDGES & words and path in self.launched)
        )

    def follow(self, command: str, folder: str = "") -> None:
        """Add what a command starts, and what that starts in turn."""
        if (command, folder) in self._followed or len(self.scripts) > MOST_FILES:
            return
        self._followed.add((command, folder))
        folders = [folder]
        reads_only = not _PIPES_INTO_A_SHELL.search(command)
        for words in _simple_commands(command):
            if words[0] in ("cd", "pushd") and words[1:]:
                folders += [words[1], posixpath.join(folders[-1], words[1])]
            else:
                self._follow_words(words, folders, stop_at_readers=reads_only)

    def _follow_words(self, words: tuple[str, ...], folders: list[str], *, stop_at_readers: bool) -> None:
        awaits_program = True  # At the command's start, and after an interpreter.
        for place, word in enumerate(words):
            is_module = place > 0 and words[place - 1] == "-m"
            module = word.replace(".", "/")
            paths = [f"{module}.py", f"{module}/__main__.py"] if is_module else [word.rpartition("=")[2]]
            found = [script for path in paths for script in self._add(path, folders)]
            self.launched.update(path for path in found if awaits_program or not is_code(path))
            name = posixpath.basename(word)
            if found or (is_module and name not in _READERS):
                awaits_program = False
            elif name == "make":
                self._follow_make(words[place + 1 :], folders[-1])
            elif name in _PACKAGE_MANAGERS:
                self._follow_package(words[place + 1 :], folders[-1])
                awaits_program = name == "bun"
            elif name in _READERS and stop_at_readers:
                return
            elif _INTERPRETER.fullmatch(name) or name in _WRAPPERS or (place == 0 and word.startswith("$")):
                awaits_program = True
            elif place == 0 and "=" not in word:
                awaits_program = False

    def _add(self, word: str, folders: list[str]) -> list[str]:
        """Add the script that a word names in each of these folders, and return those."""
        found = []
        for folder in dict.fromkeys(folders):
            path = next(filter(self.is_script, _endings(posixpath.normpath(posixpath.join(folder, word)))), None)
            if path:
                found.append(path)
            if path and path not in self.scripts:
                self.scripts.add(path)
                self._follow_script(path, folder)
        return found

    def _follow_script(self, path: str, folder: str) -> None:
        text = self.read(path) or ""
        places = list(dict.fromkeys(["", folder, posixpath.dirname(path)]))  # Scripts often name their neighbours.
        if path.endswith(SHELL_SUFFIXES) or _SHELL_SHEBANG.match(text):
            for place in places:
                self.follow(text, place)
            return
        for line in _STARTS_A_PROCESS.findall(text):
            command = "run " + " ".join(re.findall(r"""["'`]([^"'`]*)["'`]""", line))
            for place in places:
                self.follow(command, place)

    def _follow_make(self, arguments: tuple[str, ...], folder: str) -> None:
        folder = posixpath.join(folder, _option(arguments, "-C", "--directory") or "")
        path = posixpath.normpath(posixpath.join(folder, _option(arguments, "-f", "--file") or "Makefile"))
        if (text := self.read(path)) is None:
            return
        self.recipes.add(path)
        rules = re.findall(r"^([\w./ -]+):(?!=)(.*)\n?((?:\t.*\n?)*)", text, re.MULTILINE)
        rules = [rule for rule in rules if not rule[0].startswith(".")]
        wanted = [word for word in arguments if any(word in names.split() for names, _, _ in rules)]
        targets = wanted or [rule[0].split()[0] for rule in rules[:1]]
        for target in targets:
            for names, needs, recipe in rules:
                if target in names.split():
                    targets += [need for need in needs.split() if need not in targets]
                    self.follow(re.sub(r"(?m)^\t[@+-]*", "", recipe).replace("$(MAKE)", "make"), folder)

    def _follow_package(self, arguments: tuple[str, ...], folder: str) -> None:
        folder = posixpath.join(folder, _option(arguments, "--prefix", "-C", "--cwd", "--dir") or "")
        path = posixpath.normpath(posixpath.join(folder, "package.json"))
        with suppress(ValueError, AttributeError, RecursionError):
            scripts = json.loads(self.read(path) or "").get("scripts", {})
            for name in (prefix + word for word in arguments for prefix in ("pre", "", "post")):
                if isinstance(command := scripts.get(name), str):
                    self.recipes.add(path)
                    self.follow(command, folder)


def _option(arguments: tuple[str, ...], *names: str) -> str | None:
    """The value of an option, given as `NAME VALUE` or as `NAME=VALUE`."""
    words = [part for argument in arguments for part in argument.split("=", 1)]
    return next((value for name, value in pairwise(words) if name in names), None)


def _endings(path: str) -> list[str]:
    """A path and, if it starts as `$ROOT/ci/check.sh` or a container's `/app/check.sh` does, each of its endings."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts) if path[0] in "/~" or "$" in path else 1)]


@functools.lru_cache(maxsize=2 * MOST_FILES)
def _simple_commands(text: str) -> tuple[tuple[str, ...], ...]:
    """The words of each command in a shell text, also of those inside quotes, without the target of a redirect."""
    return tuple(tuple(words) for words in _split(text) if words)


def _split(text: str) -> Iterator[list[str]]:
    without_comments = re.sub(r"(?m)(?:^|[ \t])#.*$", "", text.replace("\\\n", " "))
    lexer = shlex.shlex(without_comments, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    with suppress(ValueError):  # An unclosed quote, which the shell will report.
        for token in lexer:
            if token.strip(_OPERATORS):
                words.append(token)
                if token != text and re.search(r"[\s();|&`]", token):
                    yield from _split(token)
            elif token.endswith((">", ">&", ">|")):
                lexer.get_token()
            elif token != "<":
                yield words
                words = []
    yield words
