"""The `loop` command. Each command parses, calls one function and renders.

A command's module is imported only when it is named, and imports what is heavy only when it runs, so `loop status`
costs the same however many commands there are.
"""

import importlib
import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from loopmode import __version__
from loopmode.core.errors import UsageError
from loopmode.core.text import one_line, plain

# Help panel -> command -> module. The module has a function or a Typer group of that name, or of that name plus "_".
PANELS = {
    "Run": {
        "start": "running", "goal": "running", "prepare": "running", "run": "running", "resume": "running",
        "finish": "control", "stop": "control", "end": "control", "demo": "running",
    },
    "Steer": {
        "steer": "steering", "queue": "steering", "set": "running", "reload": "control", "timeout": "control",
    },
    "Watch": {
        "status": "watching", "watch": "watching", "log": "watching", "stats": "results", "report": "results",
        "ls": "watching",
    },
    "Files": {
        "diff": "files", "ship": "shipping", "apply": "shipping", "restore": "files", "prune": "files",
        "path": "control",
    },
    "Memory": {"history": "history", "note": "history", "compact": "control", "spec": "specs", "feedback": "specs"},
    "Diagnose": {"doctor": "diagnosis", "prompt": "diagnosis", "inspect": "inspection"},
}  # fmt: skip
_COMMANDS = {name: (panel, module) for panel, commands in PANELS.items() for name, module in commands.items()}

HELP_OPTIONS = ["-h", "--help"]
EXAMPLES = """\
loop start "Make the tests pass" --check "pytest -q" --until-done

loop start "Speed it up" --check ./check.sh --minimize --keep-best

loop start PLAN.md --until-done

loop steer "skip OAuth for now"
"""


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        panel, module_name = _COMMANDS[cmd_name]
        module = importlib.import_module(f"{__name__}.{module_name}")
        target = getattr(module, cmd_name + "_", None) or getattr(module, cmd_name)
        if not isinstance(target, typer.Typer):
            function, target = target, typer.Typer(add_completion=False)
            target.command(cmd_name)(function)
        target._add_completion = False
        command: Any = typer.main.get_command(target)
        command.name, command.rich_help_panel = cmd_name, panel
        _hide_type_of_switches(command)
        return command

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = " or ".join(f"`loop {name}`" for name in get_close_matches(args[0].lower(), _COMMANDS, n=2))
            fix = f"Did you mean {close}?" if close else '`loop -h` lists them, and `loop start "..."` begins a run.'
            ctx.fail(f'There is no command "{one_line(args[0], 60)}". {fix}')
        return super().resolve_command(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_type_of_switches(self)
        super().format_help(ctx, formatter)


def _hide_type_of_switches(command: Any) -> None:
    """Keep Typer from showing `<bool>` beside an option that takes no value, in a command and its subcommands."""
    for parameter in command.get_params(typer.Context(command, help_option_names=HELP_OPTIONS)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_type_of_switches(subcommand)


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    epilog=EXAMPLES,
    context_settings={"help_option_names": HELP_OPTIONS},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"loop {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    folder: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="Act as if started in this folder.")] = None,
) -> None:
    """Keep a coding agent working on a goal, unattended, until a check says it is done."""
    if folder is not None:
        try:
            os.chdir(folder)
        except OSError as error:
            raise UsageError(f"-C {folder}: {error.strerror}. `loop ls` lists the folders that have a run.") from error
        os.environ["PWD"] = str(Path.cwd())
        os.environ.pop("LOOP_DIR", None)  # Which names the run of the turn that this was typed in.


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # For a terminal whose character set is small.
    try:
        if _is_in_a_turn() and (folder := os.environ.get("LOOP_OUTBOX")):
            from loopmode.sandbox import outbox

            if (code := outbox.hand_over(sys.argv[1:], Path(folder))) is not None:
                sys.exit(code)
        app(prog_name="loop")
    except (UsageError, OSError) as error:
        print(f"loop: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)


def _is_in_a_turn() -> bool:
    """Whether an agent runs this command, or something else that is in the sandbox, such as the check."""
    return bool(os.environ.get("LOOP_PHASE") or os.environ.get("LOOP_SANDBOX"))


def operator_only(what: str, project: Path | None = None) -> None:
    """Refuse a command that an agent runs from inside a turn. This prevents accidents; it is no security boundary.

    Given a `project`, a turn that belongs to another one is free to go ahead.
    """
    own = project is None or Path(os.environ.get("LOOP_DIR", project / ".loop")).parent == project
    if _is_in_a_turn() and own:
        raise UsageError(f"{what} is for the operator, and is refused from inside a turn.")
