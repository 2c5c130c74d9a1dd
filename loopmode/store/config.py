"""The settings files: the run's `.loop/config.toml` over the user's `loopmode/config.toml`.

Tools follow `.loop`, and may publish what they find. So a setting that holds a secret has a placeholder there, and its
value in a file that the link does not lead to.
"""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings, parse_settings
from loopmode.store.documents import write_atomically
from loopmode.store.layout import Layout

Values = Mapping[str, object]
NEVER_STORED = ("detach",)  # It is about one command, not about the run.
PRIVATE = "(private)"


def user_folder() -> Path:
    import platformdirs

    return platformdirs.user_config_path("loopmode")


def read_values(path: Path) -> dict[str, object]:
    values = _read_toml(path)
    parse_settings(values, f"in {path}")
    return values


def _read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Repair it, or delete it.") from error


def stored_values(layout: Layout) -> dict[str, object]:
    """The run's own settings, with the private ones filled in."""
    values, private = _read_toml(layout.config), _read_toml(layout.private_settings)
    for name in [name for name, value in values.items() if value == PRIVATE]:
        if name not in private:
            raise UsageError(f"the private value of {name} is lost. Write it in {layout.config}, or delete that line.")
        values[name] = private[name]
    parse_settings(values, f"in {layout.config}")
    return values


def load_settings(layout: Layout | None, flags: Values | None = None) -> Settings:
    """The user's settings, under the run's (if a layout is given), under the flags."""
    stored = stored_values(layout) if layout else {}
    return parse_settings(
        {**read_values(user_folder() / "config.toml"), **stored, **(flags or {})}, "on the command line"
    )


def store_settings(layout: Layout, changes: Values, mask: Callable[[str], str] = str) -> None:
    """Store changed settings. The file is rewritten only if a value differs, so that the user's comments last.

    `mask` tells which values hold a secret. One that is private stays so until it is changed.
    """
    import tomli_w

    written = _read_toml(layout.config)
    changed = {name: _typed(name, value) for name, value in changes.items() if name not in NEVER_STORED}
    values = {**stored_values(layout), **changed}
    still_private = {name for name, value in written.items() if value == PRIVATE} - changed.keys()
    private = {name: value for name, value in values.items() if name in still_private or _is_secret(name, value, mask)}
    shown = {**values, **dict.fromkeys(private, PRIVATE)}
    known = _read_toml(layout.private_settings)
    if not private.items() <= known.items():
        write_atomically(layout.private_settings, tomli_w.dumps(known | private).encode())
    if shown != written or not layout.config.exists():
        header = "# This run's settings. Edit them, then `loop reload` or `loop resume`.\n"
        write_atomically(layout.config, (header + tomli_w.dumps(shown)).encode())
    layout.keep_spares()


def _is_secret(name: str, value: object, mask: Callable[[str], str]) -> bool:
    """Whether a setting holds a secret. The address of a notification is one, whatever it looks like."""
    texts = [str(text) for text in (value if isinstance(value, list) else [value]) if text]
    return any(name == "notify" or (name == "on_event" and "://" in text) or mask(text) != text for text in texts)


def _typed(name: str, value: object) -> object:
    """A flag's text as the TOML value that a person would write. Durations keep their spelling."""
    parsed = getattr(parse_settings({name: value}, "on the command line"), name)
    if parsed is None or (isinstance(value, str) and isinstance(parsed, float) and value[-1:] in tuple("dhms")):
        return value
    return list(parsed) if isinstance(parsed, tuple) else parsed
