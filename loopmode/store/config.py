"""The settings files: the run's `.loop/config.toml` over the user's `loopmode/config.toml`."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from loopmode.core.settings import Settings, parse_settings
from loopmode.store.layout import Layout
from loopmode.store.settings_file import SettingsFile, read_toml

Values = Mapping[str, object]
NEVER_STORED = ("detach",)  # It is about one command, not about the run.


def user_folder() -> Path:
    import platformdirs

    return platformdirs.user_config_path("loopmode")


def given_paths(texts: Iterable[str], folder: Path) -> tuple[Path, ...]:
    """The resolved paths of a setting. A relative one starts at `folder`. Pathlib's own functions would raise."""
    return tuple(Path(os.path.realpath(folder / os.path.expanduser(text))) for text in texts)  # noqa: PTH111


def load_settings(layout: Layout | None, flags: Values | None = None) -> Settings:
    """The user's settings, under the run's (if a layout is given), under the flags."""
    users_file = user_folder() / "config.toml"
    users = _checked(read_toml(users_file), users_file)
    stored = _checked(_file(layout).read(), layout.config) if layout else {}
    return parse_settings({**users, **stored, **(flags or {})}, "on the command line")


def stored_values(layout: Layout) -> Values:
    """The run's own settings, as they are written."""
    return _file(layout).read()


def store_settings(layout: Layout, changes: Values, mask: Callable[[str], str] = str) -> None:
    """Store changed settings. `mask` tells which of them hold a secret."""
    typed = {name: _typed(name, value) for name, value in changes.items() if name not in NEVER_STORED}
    _file(layout).update(typed, mask)
    layout.copy_settings_to_run()


def _file(layout: Layout) -> SettingsFile:
    return SettingsFile(layout.config, layout.private_settings)


def _checked(values: Values, path: Path) -> Values:
    parse_settings(values, f"in {path}")
    return values


def _typed(name: str, value: object) -> object:
    """A flag's text as the TOML value that a person would write. Durations keep their spelling."""
    parsed = getattr(parse_settings({name: value}, "on the command line"), name)
    if parsed is None or (isinstance(value, str) and isinstance(parsed, float) and value[-1:] in tuple("dhms")):
        return value
    return list(parsed) if isinstance(parsed, tuple) else parsed
