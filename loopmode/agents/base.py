"""What every adapter is: bytes from the agent in, events out; requests in, bytes for the agent out.

An adapter serves one process and does no I/O. Its owner calls, in this order:

    command(prompt)   what to start
    boot()            as soon as it has started, which for a standby is long before its turn
    open()            when the turn begins; `Ready` follows, at once or from a later `feed`
    prompt(...)       after `Ready`
    steer(text)       any number of times, if it is able
    abort()           to cut the turn short, just before the process is ended
    close()           when the turn is over, however it ended
    exited(code)      if the process exits without having given `End`

`feed` and `feed_stderr` may come at any point after `open`. An adapter emits `Retrying` when its agent will try a
failed request again, and `Error` and then `End` when it will not. Whether to wait is never the adapter's decision.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from loopmode.core.events import Event, Ready
from loopmode.core.records import Role


def _ability(label: str) -> bool:
    """Declare an ability, with the label of its row in the manual's table."""
    return field(default=False, metadata={"label": label})


@dataclass(frozen=True)
class Abilities:
    streams: bool = _ability("Streams text, so that runaway text can be cut")
    tools: bool = _ability("Shows tool calls while they run")
    steers: bool = _ability("Takes a message mid-turn")
    resumes: bool = _ability("Resumes a conversation (`--context keep`)")
    sampling: bool = _ability("Takes sampling penalties")
    tokens: bool = _ability("Reports tokens")
    cost: bool = _ability("Reports cost")
    lists_models: bool = _ability("Lists its models, so that part of a name will do")
    images: bool = _ability("Takes images")
    standby: bool = _ability("Boots during the previous turn")  # So it reads nothing of the project before `open`.


@dataclass(frozen=True)
class Sampling:
    """Sampling settings that make a repeating model vary its output."""

    frequency_penalty: float = 0.5
    presence_penalty: float = 0.5
    temperature: float = 1.0


@dataclass(frozen=True)
class Attachment:
    path: Path
    media_type: str
    base64: str | None = None  # Images only. The prompt names every attachment's path as well.


@dataclass(frozen=True)
class Message:
    text: str
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Everything that an adapter may know about the turn that it serves."""

    words: tuple[str, ...]  # The program, or the user's whole command.
    folder: Path
    in_repository: bool = True  # Whether `folder` lies in a git repository.
    scratch: Path  # Private to this agent and this run, and outside the snapshots. It exists.
    role: Role = "run"  # A `checkpoint` turn only answers: it needs no tools and no skills.
    model: str | None = None
    extra_args: tuple[str, ...] = ()
    keep: bool = False  # Save the conversation, and emit its `Conversation` handle.
    conversation: str | None = None  # A handle to resume.
    sampling: Sampling | None = None
    allow_overage: bool = False
    skills: Path | None = None  # A folder of Agent Skills.
    writable: tuple[Path, ...] = ()  # Outside `folder` or hidden in it, yet a sandbox must let the agent write there.
    own_sandbox: bool = True  # False if the agent's own sandbox could not start inside loop's.
    environment: Mapping[str, str] = field(default_factory=dict)  # What the process will inherit.


@dataclass(frozen=True)
class Command:
    """How to start the agent's process. A standby serves a turn only if their commands are equal."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)  # Added to the inherited environment.
    files: Mapping[Path, str] = field(default_factory=dict)  # Written before it starts.


@dataclass(frozen=True)
class Send:
    data: bytes


@dataclass(frozen=True)
class CloseInput:
    pass


Output = Event | Send | CloseInput


class Adapter:
    name: ClassVar[str]  # For --agent and --protocol. A preset's program has the same name.
    minimum_version: ClassVar[str] = ""  # The oldest release that this adapter is known to work with.
    abilities: ClassVar[Abilities]
    allowed: ClassVar[str] = "may do whatever the command can"  # Announced at the start.
    install: ClassVar[str] = ""  # The command that installs it.
    login: ClassVar[str] = ""  # The fix for a refused login.
    ignored_files: ClassVar[tuple[str, ...]] = ()  # What it leaves in a project, as gitignore patterns.
    billed_keys: ClassVar[tuple[str, ...]] = ()  # Variables that are billed in place of a subscription.
    has_sandbox: ClassVar[bool] = False  # By default it runs commands in a sandbox of its own.
    plain_text: ClassVar[bool] = False  # It has no error channel, so stderr may hold a provider's error.
    replies_with_errors: ClassVar[bool] = False  # It has an error channel, yet may word an error as the model's reply.
    takes_more_prompts: ClassVar[bool] = False  # After `End`, its process takes another prompt in the conversation.
    compacts_when_prompted: ClassVar[bool] = False  # It recovers from a full context only at the next prompt.

    def __init__(self, launch: Launch) -> None:
        self.launch = launch

    @property
    def grace_seconds(self) -> float:
        """How long the process gets to exit by itself, with its input closed, after `End`."""
        return 2.0

    @property
    def placeholders(self) -> tuple[Path, ...]:
        """Empty folders that the agent may leave when it is ended. Those that a turn made are removed after it."""
        return ()

    def command(self, prompt: str) -> Command:
        raise NotImplementedError

    def boot(self) -> list[Output]:
        return []

    def open(self) -> list[Output]:
        return [Ready(self.launch.model)]

    def prompt(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        return [Send(text.encode(errors="replace")), CloseInput()]

    def feed(self, data: bytes) -> list[Output]:
        """Translate a piece of stdout, cut anywhere. An empty piece is the end of the stream."""
        raise NotImplementedError

    def feed_stderr(self, data: bytes) -> list[Output]:
        return []

    def steer(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        """Send a message in mid-turn. `End` is held back until the agent has answered it too."""
        raise NotImplementedError

    def abort(self) -> list[Output]:
        return []

    def close(self) -> list[Output]:
        """Ask the agent to remove what the turn left in its own folders. `CloseInput` must follow once it has."""
        return []

    def exited(self, code: int) -> list[Output]:
        """Translate the process's exit. Without an `End` here the turn is a crash, described by its stderr."""
        return []
