"""What the scripted model is told to do, and what it remembers of each request."""

import json
from dataclasses import dataclass, field
from typing import Literal

INPUT_TOKENS, OUTPUT_TOKENS = 100, 20  # What a reply claims to have used.
LIMIT_SECONDS = 3600  # Until a usage limit resets.

UNKNOWN_REFUSAL = "The moon is in the wrong phase for this deployment"

Fault = Literal["throttle", "limit", "server", "key", "overflow", "model", "unknown"]


@dataclass(frozen=True)
class Step:
    """One reply. It makes its tool call through whichever tool of that kind the agent offers."""

    text: str = ""
    shell: str | None = None
    write: tuple[str, str] | None = None  # The absolute path of a new file, and its content.
    call: tuple[str, dict] | None = None  # Any other tool: its name and arguments.
    error: Fault | None = None
    refusal: tuple[int, str] | None = None  # A status and a message, in place of those of `error`.
    retry_seconds: int = 2  # What a throttle asks for.
    input_tokens: int = INPUT_TOKENS
    headers: dict = field(default_factory=dict)
    second_shell: str | None = None  # One more call in the same reply, on the Anthropic API.
    length: bool = False  # Ends at the output limit.
    repeat: int = 1  # Times that `text` is streamed.
    delay: float = 0  # Seconds before the reply begins.
    pace: float = 0  # Seconds after each piece of text, which is three words.
    stall: bool = False  # Goes silent after the text, with the connection open.


@dataclass
class Request:
    number: int
    time: float  # Like the other times here, seconds since the epoch.
    model: str
    body: dict
    size: int  # Bytes received.
    tools: list[str]
    main: bool  # It is a step of the agent's work, not a side request for a title or a summary.
    step: Step | None = None
    input_tokens: int = 0  # What its reply claims.
    bytes_sent: int = 0
    characters_sent: int = 0  # Of the reply's text.
    finished: float | None = None  # When the reply was complete.
    closed: float | None = None  # When the client hung up on an unfinished reply.

    @property
    def text(self):
        """The whole request, to search in."""
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def sampling(self):
        """The temperature and the penalties that it set, under OpenAI's names."""
        given = self.body | self.body.get("generationConfig", {})
        names = {"frequencyPenalty": "frequency_penalty", "presencePenalty": "presence_penalty"}
        wanted = {*names, *names.values(), "temperature"}
        return {names.get(name, name): value for name, value in given.items() if name in wanted}


def tool_call(step, offered):
    """The step's call as (name, arguments), spelled for the tools on offer. Arguments are a dict or free text."""
    if step.shell is not None:
        spellings = _shell_calls(step.shell)
    elif step.write:
        spellings = _write_calls(*step.write)
    else:
        return step.call
    return next(((name, spellings[name]) for name in spellings if name in offered), None)


def _shell_calls(command):
    return {
        "Bash": {"command": command},
        "bash": {"command": command, "description": "Run a command"},
        "exec": script("exec_command", {"cmd": command, "yield_time_ms": 30_000}),
        "run_shell_command": {"command": command},
    }


def _write_calls(path, content):
    added = "".join(f"+{line}\n" for line in content.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
    return {
        "Write": {"file_path": path, "content": content},
        "write": {"path": path, "filePath": path, "content": content},  # Two agents share this name.
        "write_file": {"file_path": path, "content": content},
        "create": {"path": path, "file_text": content},
        "exec": script("apply_patch", patch),
    }


def script(tool, arguments):
    """The input of Codex's `exec` tool, through which its models reach their other tools."""
    return f'// @exec: {{"yield_time_ms": 60000}}\ntext(await tools.{tool}({json.dumps(arguments)}))'
