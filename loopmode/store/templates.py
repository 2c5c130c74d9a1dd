"""Finds and renders the wording in `prompts/`. A file in `.loop/prompts/` replaces the bundled one of that name."""

from pathlib import Path

import jinja2

from loopmode.core import text
from loopmode.core.errors import UsageError
from loopmode.store.layout import SitePaths

PACKAGE = Path(__file__).parent.parent
SKILLS = (PACKAGE / "skills").resolve()


class Templates:
    def __init__(self, paths: SitePaths) -> None:
        self._overrides = paths.loop_dir / "prompts"
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([paths.prompts, PACKAGE / "prompts"], encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters.update(number=text.number, some=text.some, one_line=text.one_line, tail=text.tail)
        self._environment.filters.update(head_bytes=text.head_bytes, tail_bytes=text.tail_bytes, quote=text.quote)

    def forget(self) -> None:
        """Read the files again when they are next used."""
        if self._environment.cache is not None:
            self._environment.cache.clear()

    def render(self, name: str, /, **values: object) -> str:
        try:
            return self._environment.get_template(name).render(values).strip()
        except (jinja2.TemplateError, UnicodeError) as error:
            raise UsageError(f"the prompt {name} cannot be used: {error}. Fix it in {self._overrides}.") from error
