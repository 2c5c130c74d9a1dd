"""Replaces the paths of an original with those of its copy, in text, in links and in variables."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

_NAME = rb"[\w.+@~\x80-\xff-]"
_BEFORE = rb"(?:(?<!%s)|(?<=-[IL]))" % _NAME  # A compiler's flag is joined to its path.
_AFTER = rb"(?!%s|/\.(?:git|loop|loop-data)(?!%s))" % (_NAME, _NAME)  # The repository and the run's data are shared.


class Relocation:
    def __init__(self, moves: Mapping[Path, Path]) -> None:
        self.moves = dict(moves)
        self._new = {os.fsencode(old): os.fsencode(new) for old, new in moves.items()}
        longest_first = sorted(self._new, key=len, reverse=True)
        self._pattern = re.compile(_BEFORE + b"(" + b"|".join(map(re.escape, longest_first)) + b")" + _AFTER)

    def including(self, moves: Mapping[Path, Path]) -> "Relocation":
        return Relocation({**self.moves, **moves})

    def of_bytes(self, content: bytes) -> bytes:
        if not any(old in content for old in self._new):  # Many times faster than the pattern.
            return content
        return self._pattern.sub(lambda match: self._new[match[1]], content)

    def of_text(self, text: str) -> str:
        return os.fsdecode(self.of_bytes(os.fsencode(text)))

    def is_in(self, text: str) -> bool:
        return self.of_text(text) != text

    def of_path(self, path: str) -> str:
        """An absolute path, also one that reaches the original through a link."""
        if self.is_in(path) or not os.path.isabs(path):  # noqa: PTH117 (Path would tidy it)
            return self.of_text(path)
        real = os.path.realpath(path)
        return self.of_text(real) if self.is_in(real) else path

    def of_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        def moved(value: str) -> str:
            return os.pathsep.join(map(self.of_path, value.split(os.pathsep)))

        return {name: value if name.startswith("LOOP_") else moved(value) for name, value in variables.items()}


def relocation_to(copy: Path, original: Path) -> Relocation:
    """From a folder to its copy, also by the name under which the user's shell reached it."""
    here = Path(os.environ.get("PWD") or "/")
    aliases = [folder for folder in (here, *here.parents) if Path(os.path.realpath(folder)) == original]
    return Relocation(dict.fromkeys((original, *aliases), copy))
