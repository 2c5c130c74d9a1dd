"""Finds the scripts that a shell command runs, as opposed to the files that it reads or writes."""

import posixpath
import re
import shlex
from collections.abc import Iterator

# Words that can stand between the start of a command and its script: interpreters, launchers and their operands.
_LEAD_IN = re.compile(
    r"""(.*/)?(
        (ba|da|z|k|fi)?sh | (python|pypy)[\d.]* | pytest | node | deno | bun | tsx | ts-node | ruby | perl | php | lua
        | Rscript | julia | elixir | pwsh | bats | go | java | swift | awk | make | source | \.
        | env | exec | command | time | timeout | nice | nohup | stdbuf | sudo | taskset | xvfb-run | coverage
        | uv | uvx | poetry | pipenv | pdm | hatch | pixi | npx | pnpm | yarn | bundle | run
    ) | if | then | else | elif | do | while | until | ! | \{ | \$ | \w+=.* | [\d.,-]+[smhd]? | -.*""",
    re.VERBOSE | re.DOTALL,
)
_OPERATORS = "();<>|&\n`"
_HERE = re.compile(r"^\$(PWD|\{PWD\})/")


def check_scripts(command: str) -> list[str]:
    """Those with the word `check` in their name. They need not exist, and an absolute path stays absolute."""
    return sorted({path for path in _scripts(command, "") if "check" in _words(posixpath.basename(path))})


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _scripts(command: str, folder: str) -> Iterator[str]:
    outer: list[str] = []
    for words, operator in _simple_commands(command):
        if words[:1] == ["cd"]:
            folder = posixpath.join(folder, words[-1])
        else:
            yield from _run_by(words, folder)
        outer += [folder] * operator.count("(")
        for _ in range(min(operator.count(")"), len(outer))):
            folder = outer.pop()


def _run_by(words: list[str], folder: str) -> Iterator[str]:
    for word in words:
        for substitution in re.findall(r"\$\((.*)\)", word):
            yield from _scripts(substitution, folder)
    for previous, word in zip(["", *words], words, strict=False):
        if _LEAD_IN.fullmatch(word):
            continue
        if re.fullmatch(r"-[a-z]*c", previous):
            yield from _scripts(word, folder)
            return
        script = word.replace(".", "/") + ".py" if previous == "-m" else _HERE.sub("", word)
        yield posixpath.normpath(posixpath.join(folder, script))
        # After an option, the word may have been that option's value, as in `bash -o pipefail check.sh`.
        if not previous.startswith("-") or previous == "-m" or "." in word:
            return


def _simple_commands(command: str) -> Iterator[tuple[list[str], str]]:
    """The words of each command without its redirections, and the operator that ends it."""
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    words: list[str] = []
    try:
        for token in lexer:
            if token.strip(_OPERATORS):
                words.append(token)
            elif token.endswith((">", "<", ">&", "<&", ">|")):
                target = lexer.get_token()
                if token == "<" and target:  # `sh < check.sh` runs it.
                    words.append(target)
            elif token:
                yield words, token
                words = []
    except ValueError:  # An unclosed quote, which the shell will report.
        pass
    yield words, ""
