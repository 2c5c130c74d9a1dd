"""What an agent does during a turn, in one vocabulary: the `events` protocol.

Every adapter translates into these, and transcripts are saved in them. The last three only tell the turn's driver how
to time the agent, and go no further.
"""

from dataclasses import dataclass
from typing import Any, Literal

FailureClass = Literal["transient", "limit", "overflow", "fatal"]


@dataclass(frozen=True, slots=True)
class Text:
    """A piece of the reply."""

    text: str


@dataclass(frozen=True, slots=True)
class Thinking:
    text: str


@dataclass(frozen=True, slots=True)
class MessageEnd:
    """Closes one model response."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    args: dict[str, Any] | str


@dataclass(frozen=True, slots=True)
class ToolResult:
    id: str
    output: str
    error: bool = False
    wrote: bool | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    """What was spent since the last `Usage`, so that they add up. None is unknown, not zero."""

    input_tokens: int | None = None  # Cached input included.
    output_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Error:
    """The turn failed. The optional fields come from the agent's typed fields and outrank the message."""

    message: str
    kind: FailureClass | None = None
    status: int | None = None  # HTTP
    reset_at: float | None = None  # Seconds since the epoch.
    retry_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class End:
    """The agent's final event. `repetition` means that its own loop detector stopped it."""

    reason: Literal["stop", "length", "repetition"] = "stop"


@dataclass(frozen=True, slots=True)
class Ready:
    """The conversation is open and the model is resolved. No model was called."""

    model: str | None = None


@dataclass(frozen=True, slots=True)
class Conversation:
    """What a later process needs to resume this conversation. Only the adapter can read it, and the last one counts."""

    handle: str


@dataclass(frozen=True, slots=True)
class Remark:
    """Something that the operator should know and that does not fail the turn. `denied` names a refused command."""

    message: str
    denied: bool = False


@dataclass(frozen=True, slots=True)
class Announcement:
    """Something about the agent's setup that the operator is told once in a run, however many turns repeat it."""

    message: str


@dataclass(frozen=True, slots=True)
class Retrying:
    """A request failed, and the agent means to send it again. The fields are those of `Error`."""

    message: str
    kind: FailureClass | None = None
    status: int | None = None
    reset_at: float | None = None
    retry_seconds: float | None = None

    @property
    def error(self) -> Error:
        """The turn's failure, if the retry is not awaited."""
        return Error(self.message, self.kind, self.status, self.reset_at, self.retry_seconds)


@dataclass(frozen=True, slots=True)
class ToolStatus:
    """Corrects the assumption that a call runs from its `ToolCall` until the model speaks again. It may come first.

    waiting     It is queued behind another call, or a subagent is doing its work. It has no clock.
    running     Its clock starts now.
    background  It goes on running while the model speaks.
    """

    id: str
    state: Literal["waiting", "running", "background"]


@dataclass(frozen=True, slots=True)
class ContextUse:
    """How much of the model's context window the conversation fills."""

    tokens: int
    window: int


Event = (
    Text | Thinking | MessageEnd | ToolCall | ToolResult | Usage | Error | End | Ready | Conversation | Remark
    | Announcement | Retrying | ToolStatus | ContextUse
)  # fmt: skip
