"""Finds and renders the wording in `prompts/`.

A file in `.loop/prompts/` with a bundled prompt's name overrides that prompt, unless it takes arguments. Any other file
there is a `/NAME` template for steering.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jinja2

from loopmode.core import text
from loopmode.core.errors import UsageError
from loopmode.store.documents import read_text
from loopmode.store.layout import SitePaths

PACKAGE = Path(__file__).parent.parent
BUNDLED = PACKAGE / "prompts"
SKILLS = (PACKAGE / "skills").resolve()
ARGUMENT = re.compile(r"\$(ARGUMENTS|@|[1-9])")  # In a `/NAME` template.


def is_override(file: Path) -> bool:
    """Whether a file of `.loop/prompts/` replaces a bundled prompt."""
    return (BUNDLED / file.name).is_file() and file.is_file() and not ARGUMENT.search(read_text(file))


class Templates:
    """Renders prompts. With `notice`, a broken override is reported and the bundled prompt used; without, it raises."""

    def __init__(self, paths: SitePaths, notice: Callable[[str], None] | None = None) -> None:
        self._paths, self._notice = paths, notice
        # Read now, so that a run outlasts an upgrade or removal of the package.
        self._bundled = {file.name: read_text(file) for file in BUNDLED.glob("*.md")}
        self.reload()

    def reload(self) -> None:
        """Find the overrides again. Each is read when it is first used."""
        self.overrides = sorted(file.name for file in self._paths.prompts.glob("*.md") if is_override(file))
        self._environment = self._new_environment(self.overrides)

    def render(self, name: str, /, **values: object) -> str:
        try:
            return self._environment.get_template(name).render(values).strip()
        except Exception as error:  # An override is the user's code, and may raise anything.
            if name not in self.overrides:
                raise
            problem = f"{name} cannot be used: {error}. Fix it in {self._paths.loop_dir / 'prompts'}"
            if self._notice is None:
                raise UsageError(f"the prompt {problem}.") from error
            self._notice(f"The prompt {problem}, then `loop reload`. Until then the built-in one is used.")
        self.overrides = [other for other in self.overrides if other != name]
        self._environment = self._new_environment(self.overrides)
        return self.render(name, **values)

    def _new_environment(self, overrides: list[str]) -> jinja2.Environment:
        environment = jinja2.Environment(
            loader=jinja2.FunctionLoader(partial(self._source, overrides)),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        environment.filters.update(number=text.number, some=text.some, one_line=text.one_line, tail=text.tail)
        environment.filters.update(head_bytes=text.head_bytes, tail_bytes=text.tail_bytes, quote=text.quote)
        return environment

    def _source(self, overrides: list[str], name: str) -> str | None:
        """The text of a prompt, or of a file of the user's that an override includes."""
        if name in self._bundled and name not in overrides:
            return self._bundled[name]
        return (self._paths.prompts / name).read_text(encoding="utf-8-sig")
