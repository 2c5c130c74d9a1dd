"""Every setting, with its default and its help. The flags and the reference page are made from this class."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from loopmode.core.durations import parse_duration
from loopmode.core.errors import UsageError

Seconds = float
CHECK, LIMITS, AGENT, FILES, OPERATOR = "The check", "When to stop", "The agent", "Your files", "Staying informed"
SANDBOX = "The sandbox"
_POSITIVE = {"gt": 0}
_NOT_NEGATIVE = {"ge": 0}


def _setting(default: Any, help: str, panel: str = "", metavar: str = "", bounds: dict[str, int] | None = None) -> Any:
    """A setting with a `panel` is also a flag, listed in that panel of `--help`."""
    metadata = {"help": help, "panel": panel, "metavar": metavar, "bounds": bounds or {}}
    return dataclasses.field(default=default, metadata=metadata)


def _duration(default: float | None, help: str, panel: str = "", bounds: dict[str, int] = _POSITIVE) -> Any:
    return _setting(default, help, panel, "DURATION", bounds)


@dataclass(frozen=True)
class Settings:
    check: str | None = _setting(None, "Shell command that judges the work: exit 0 passes.", CHECK, "CMD")
    check_timeout: Seconds = _duration(120, "Longest that one run of the check may take.", CHECK)
    minimize: bool = _setting(False, "A lower score is better.", CHECK)
    metric: str | None = _setting(None, "Which `METRIC name=value` line is the score.", CHECK, "NAME")
    score_regex: str | None = _setting(None, "Read the score from this, and from nothing else.", CHECK, "REGEX")
    check_runs: int = _setting(1, "Always run the check N times; the median counts.", CHECK, "N", _POSITIVE)
    tolerance: float = _setting(0, "Take score changes up to this size for noise.", CHECK, "X", _NOT_NEGATIVE)
    protect: tuple[str, ...] = _setting((), "Put these files back before each check. Repeatable.", CHECK, "GLOB")
    no_protect: bool = _setting(False, "Let the agent edit the check's scripts.", CHECK)
    review: Literal["auto", "always", "never"] = _setting(
        "auto", "Review the work before completing: when in doubt, or as said.", CHECK, "auto|always|never"
    )

    until_done: bool = _setting(False, "Stop on verified completion. The default is endless.", LIMITS)
    target: float | None = _setting(None, "Like --until-done, but done means this score.", LIMITS, "X")
    patience: int | None = _setting(None, "Pause after N iterations that are no better.", LIMITS, "N", _POSITIVE)
    max: int | None = _setting(None, "Pause after iteration N.", LIMITS, "N", _POSITIVE)
    max_time: Seconds | None = _duration(None, "Pause after this much running time, waits included.", LIMITS)
    max_cost: float | None = _setting(None, "Pause after spending this many dollars.", LIMITS, "USD", _POSITIVE)
    max_tokens: int | None = _setting(None, "Pause after this many tokens, in and out.", LIMITS, "N", _POSITIVE)
    delay: Seconds = _duration(0, "Wait between iterations.", LIMITS, _NOT_NEGATIVE)

    agent: str | None = _setting(None, "A preset or any command. Default: the first preset on PATH.", AGENT, "AGENT")
    model: str | None = _setting(None, "provider/id, or a unique part of it.", AGENT, "MODEL")
    protocol: str | None = _setting(None, "How to talk to a command: text, events, acp or a preset.", AGENT, "NAME")
    agent_arg: tuple[str, ...] = _setting((), "One more argument for the agent. Repeatable.", AGENT, "ARG")
    pty: bool = _setting(False, "Run the command under a terminal.", AGENT)
    context: Literal["fresh", "keep"] = _setting("fresh", "New conversation each turn, or one.", AGENT, "fresh|keep")
    rescue_model: str | None = _setting(None, "Takes one turn when the run is stuck, and reviews.", AGENT, "MODEL")
    rescue_agent: str | None = _setting(None, "The agent for that turn.", AGENT, "AGENT")
    fallback_model: str | None = _setting(None, "Works while the main one waits out a limit.", AGENT, "MODEL")
    fallback_agent: str | None = _setting(None, "The agent for those turns.", AGENT, "AGENT")

    file: str = _setting("GOAL.md", "The goal file.", FILES, "PATH")
    keep_best: bool = _setting(False, "Revert an iteration that regresses or breaks the check.", FILES)
    commit: bool = _setting(False, "Commit each iteration that made progress.", FILES)
    worktree: bool = _setting(False, "Work on a new branch, in a worktree of its own.", FILES)
    setup: str | None = _setting(None, "Shell command to run once in each new copy of the project.", FILES, "CMD")

    sandbox: Literal["auto", "strict", "off"] = _setting(
        "auto", "Confine the agent and the check. strict also hides keys and sockets.", SANDBOX, "auto|strict|off"
    )
    allow_write: tuple[str, ...] = _setting((), "Let them write here too. Repeatable.", SANDBOX, "PATH")
    allow_read: tuple[str, ...] = _setting((), "Show this although strict hides it. Repeatable.", SANDBOX, "PATH")
    read_only: tuple[str, ...] = _setting((), "Guard this, inside the project. Repeatable.", SANDBOX, "PATH")

    on_event: str | None = _setting(None, "Shell command that gets notable events as JSON.", OPERATOR, "CMD")
    notify: tuple[str, ...] = _setting((), "Send notable events to an Apprise URL. Repeatable.", OPERATOR, "URL")
    detach: bool = _setting(False, "Run in the background.", OPERATOR)

    backoff_base: Seconds = _duration(5, "Wait after a first failure. It doubles with each one.", "", _NOT_NEGATIVE)
    backoff_max: Seconds = _duration(300, "Longest wait after a failure.", "", _NOT_NEGATIVE)
    retry_timeout: Seconds = _duration(300, "Longest wait for a failing provider in mid-turn.", "", _NOT_NEGATIVE)
    limit_probe: Seconds = _duration(3600, "Longest wait before trying a usage limit again.")
    limit_patterns: tuple[str, ...] = _setting((), "More error messages that mean a usage limit.", "", "REGEX")
    fatal_patterns: tuple[str, ...] = _setting((), "More error messages that need a person.", "", "REGEX")
    overflow_patterns: tuple[str, ...] = _setting((), "More error messages that mean a full context.", "", "REGEX")
    allow_overage: bool = _setting(False, "Carry on when a subscription tips into paid overage.")
    notes: tuple[str, ...] = _setting((), "More files that are notes: never progress, never reverted.", "", "GLOB")
    stuck_delay: Seconds = _duration(2, "Wait after a first stuck iteration. It doubles.", "", _NOT_NEGATIVE)
    turn_timeout: Seconds = _duration(7200, "Longest turn.")
    idle_timeout: Seconds = _duration(1800, "Longest silence while no tool is running.")
    tool_timeout: Seconds = _duration(1800, "Longest tool call.")
    guardian: bool = _setting(True, "Watch each turn for runaway text and tool loops.")
    standby: bool = _setting(True, "Boot a slow agent's next process during the current turn.")
    checkpoint_every: int = _setting(20, "Iterations between checkpoints; 0 for none.", "", "N", _NOT_NEGATIVE)
    writer_agent: str | None = _setting(None, "Writes checkpoints. Default: the run's preset.", "", "AGENT")
    writer_model: str | None = _setting(None, "The model that writes checkpoints.", "", "MODEL")
    queue_delivery: Literal["one", "all"] = _setting("one", "Queued rows for each prompt.", "", "one|all")
    max_files: int = _setting(200_000, "Refuse a project with more files than this.", "", "N", _POSITIVE)
    store_mb: float = _setting(2000, "Past this, old versions leave the snapshots and backups.", "", "MB", _POSITIVE)
    transcript_turn_mb: float = _setting(20, "Most that one turn's transcript keeps.", "", "MB", _POSITIVE)
    transcript_total_mb: float = _setting(2000, "Most that all transcripts keep.", "", "MB", _POSITIVE)

    @property
    def has_end(self) -> bool:
        """Whether the run can complete, as opposed to improving for ever."""
        return self.until_done or self.target is not None


AGENT_FLAGS = ("agent", "model", "protocol", "agent_arg", "pty")
SANDBOX_FLAGS = ("sandbox", "allow_write", "allow_read", "read_only")
FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_settings(values: Mapping[str, object], source: str) -> Settings:
    """Validate values from a flag or a file. An empty string stands for the default."""
    return Settings(**{name: _parse(name, value, source) for name, value in values.items()})


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _parse(name: str, value: object, source: str) -> Any:
    from typing import Annotated

    from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

    if name not in FIELDS:
        import difflib

        close = difflib.get_close_matches(name, FIELDS, n=1)
        fix = f'Did you mean "{close[0]}"?' if close else "docs/reference.md lists the settings."
        raise UsageError(f'unknown setting "{name}" {source}. {fix}')
    field, given = FIELDS[name], value
    if isinstance(value, str) and not value.strip():
        return field.default
    try:
        if isinstance(value, bool) and field.type is not bool:
            raise ValueError(f"should be {field.metadata['metavar']}, not true or false")
        if isinstance(value, str) and field.metadata["metavar"] == "DURATION":
            value = parse_duration(value)
        if isinstance(value, str) and isinstance(field.default, tuple):
            value = (value,)
        if any("\ud800" <= character <= "\udfff" for character in "".join(map(str, _as_list(value)))):
            raise ValueError("should be UTF-8 text")
        kind: Any = Annotated[field.type, Field(**field.metadata["bounds"])]
        parsed = TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python(value)
        if field.metadata["metavar"] == "REGEX":
            for pattern in _as_list(parsed):
                re.compile(pattern)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Input ").split(", unable")[0]
    except (re.error, OverflowError) as error:
        problem = f"should be a regular expression ({error})"
    except ValueError as error:
        problem = str(error)
    else:
        return parsed
    also = f" ({flag(name)})" if field.metadata["panel"] else ""
    raise UsageError(f"bad value {given!r} for {name}{also} {source}: it {problem}.")
