"""Writes the parts of the manual that come from the code. `make docs` runs it, and a test fails when they drift.

Each part replaces what stands between `<!-- name -->` and `<!-- /name -->` in its page.
"""

import dataclasses
import re
from pathlib import Path

import typer

from loopmode.agents.base import Abilities
from loopmode.agents.registry import PRESETS
from loopmode.cli import PANELS, app
from loopmode.core.durations import show_duration
from loopmode.core.records import EVENTS
from loopmode.core.settings import FIELDS, flag

DOCS = Path(__file__).parent.parent / "docs"
SETTING_FLAGS = {flag(name) for name in FIELDS} | {"--set"}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def command_rows(command, path):
    if hasattr(command, "commands"):
        return [row for name, child in command.commands.items() for row in command_rows(child, f"{path} {name}")]
    words, notes, settings = [path], [], []
    for parameter in command.params:
        value = (parameter.metavar or parameter.name.upper()).strip("[].")
        if parameter.param_type_name == "argument":
            value += "..." * (parameter.nargs == -1)
            words.append(value if parameter.required else f"[{value}]")
        elif parameter.opts[0] in SETTING_FLAGS and "--set" in (other.opts[0] for other in command.params):
            settings.append(f"`{parameter.opts[0]}`")
        else:
            notes.append(f"`{', '.join(parameter.opts)}{'' if parameter.is_flag else ' ' + value}`: {parameter.help}")
    if settings:
        notes.append("Takes every flag below." if len(settings) > len(FIELDS) / 2 else f"Takes {', '.join(settings)}.")
    about = " ".join(command.help.partition("Example")[0].split())
    return [[f"`{' '.join(words)}`", "<br>".join([about, *notes])]]


def commands():
    root = typer.main.get_command(app)
    sections = []
    for panel, names in PANELS.items():
        rows = [row for name in names for row in command_rows(root.get_command(None, name), name)]
        sections.append(f"### {panel}\n\n{table(['Command', 'Does'], rows)}")
    return "\n\n".join(sections)


def settings():
    def default(field):
        if field.default in (None, ()) or field.default is False:
            return ""
        return (
            f"`{show_duration(field.default) if field.metadata['metavar'] == 'DURATION' else field.default}`".replace(
                "True", "true"
            )
        )

    sections = []
    for panel in dict.fromkeys(field.metadata["panel"] for field in FIELDS.values()):
        rows = [
            [f"`{(flag(name) + ' ' + about['metavar']).strip() if panel else name}`", default(field), about["help"]]
            for name, field in FIELDS.items()
            if (about := field.metadata)["panel"] == panel
        ]
        header = ["Flag" if panel else "Setting", "Default", "Meaning"]
        sections.append(f"### {panel or 'Settings without a flag'}\n\n{table(header, rows)}")
    return "\n\n".join(sections)


def abilities():
    rows = [
        [
            ability.metadata["label"],
            *("yes" if getattr(agent.abilities, ability.name) else "no" for agent in PRESETS.values()),
        ]
        for ability in dataclasses.fields(Abilities)
    ]
    return table(["", *PRESETS], rows)


def events():
    def names(kind):
        return ", ".join(f"`{'class' if field.name == 'kind' else field.name}`" for field in dataclasses.fields(kind))

    rows = [[f"`{event}`", " ".join(kind.__doc__.split()), names(kind)] for event, kind in EVENTS.items()]
    return table(["`event`", "Means", "Fields"], rows)


PARTS = {"reference.md": (commands, settings), "agents.md": (abilities,), "formats.md": (events,)}


def up_to_date(page):
    text = (DOCS / page).read_text()
    for part in PARTS[page]:
        before, _, after = re.split(rf"<!-- /?{part.__name__} -->", text)
        text = f"{before}<!-- {part.__name__} -->\n{part()}\n<!-- /{part.__name__} -->{after}"
    return text


if __name__ == "__main__":
    for page in PARTS:
        (DOCS / page).write_text(up_to_date(page))
