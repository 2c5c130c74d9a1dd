"""A run's `config.toml`, whose secrets are kept in a second file.

Tools follow `.loop`, and may publish what they find. So a setting that holds a secret has a placeholder there, and its
value in a file that the link does not lead to.
"""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.store.documents import write_atomically

PRIVATE = "(private)"
_HEADER = "# This run's settings. Edit them, then `loop reload` or `loop resume`.\n"


def read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Repair it, or delete it.") from error


@dataclass(frozen=True)
class SettingsFile:
    shown: Path
    private: Path

    def read(self) -> dict[str, object]:
        return self._merged(read_toml(self.shown), read_toml(self.private))

    def _merged(self, written: Mapping[str, object], private: Mapping[str, object]) -> dict[str, object]:
        values = dict(written)
        for name in [name for name, value in values.items() if value == PRIVATE]:
            if name not in private:
                raise UsageError(f"the private value of {name} is lost. Write it in {self.shown}, or delete that line.")
            values[name] = private[name]
        return values

    def update(self, changes: Mapping[str, object], mask: Callable[[str], str] = str) -> None:
        """Store changes. The file is rewritten only if a value differs, so that the user's comments last.

        `mask` tells which values hold a secret. One that is private stays so until it is changed.
        """
        import tomli_w

        written, known = read_toml(self.shown), read_toml(self.private)
        values = {**self._merged(written, known), **changes}
        kept = {name for name, value in written.items() if value == PRIVATE} - changes.keys()
        private = {name: value for name, value in values.items() if name in kept or _is_secret(name, value, mask)}
        if known | private != known:
            write_atomically(self.private, tomli_w.dumps(known | private).encode())
        shown = {**values, **dict.fromkeys(private, PRIVATE)}
        if shown != written or not self.shown.exists():
            write_atomically(self.shown, (_HEADER + tomli_w.dumps(shown)).encode())


def _is_secret(name: str, value: object, mask: Callable[[str], str]) -> bool:
    """Whether a setting holds a secret. The address of a notification is one, whatever it looks like."""
    texts = [str(text) for text in (value if isinstance(value, list) else [value]) if text]
    return any(name == "notify" or (name == "on_event" and "://" in text) or mask(text) != text for text in texts)
