"""The settings files: the run's `.loop/config.toml` over the user's `loopmode/config.toml`."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from loopmode.core.errors import UsageError
from loopmode.core.settings import Settings, parse_settings
from loopmode.store.documents import write_atomically
from loopmode.store.layout import Layout

Values = Mapping[str, object]
NEVER_STORED = ("detach",)  # It is about one command, not about the run.


def user_folder() -> Path:
    import platformdirs

    return platformdirs.user_config_path("loopmode")


def read_values(path: Path) -> dict[str, object]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Repair it, or delete it.") from error
    parse_settings(values, f"in {path}")
    return values


def load_settings(layout: Layout | None, flags: Values | None = None) -> Settings:
    """The user's settings, under the run's (if a layout is given), under the flags."""
    stored = read_values(layout.config) if layout else {}
    return parse_settings(
        {**read_values(user_folder() / "config.toml"), **stored, **(flags or {})}, "on the command line"
    )


def store_settings(layout: Layout, changes: Values) -> None:
    """Store changed settings. The file is rewritten only if a value differs, so that the user's comments last."""
    import tomli_w

    stored = read_values(layout.config)
    values = {**stored, **{name: _typed(name, value) for name, value in changes.items() if name not in NEVER_STORED}}
    if values != stored or not layout.config.exists():
        header = "# This run's settings. Edit them, then `loop reload` or `loop resume`.\n"
        write_atomically(layout.config, (header + tomli_w.dumps(values)).encode())


def _typed(name: str, value: object) -> object:
    """A flag's text as the TOML value that a person would write. Durations keep their spelling."""
    parsed = getattr(parse_settings({name: value}, "on the command line"), name)
    if parsed is None or (isinstance(value, str) and isinstance(parsed, float) and value[-1:] in tuple("dhms")):
        return value
    return list(parsed) if isinstance(parsed, tuple) else parsed
