"""aider, which prints prose: a banner, then each reply of the model followed by a `Tokens:` line and notes of its own.

Nothing marks where a reply begins, and a failed request looks like one and exits 0. So text that may be aider's own
is held back until a `Tokens:` line shows that the model wrote it, or until it is too long to be a note.
"""

import dataclasses
import json
import os
import re
from typing import Literal

from loopmode.agents.base import Abilities, Adapter, Attachment, CloseInput, Command, Launch, Output
from loopmode.agents.text import TextStream
from loopmode.core.events import (
    Conversation,
    End,
    Error,
    FailureClass,
    MessageEnd,
    Remark,
    Retrying,
    Text,
    Thinking,
    Usage,
)
from loopmode.core.text import one_line

HELD_CHARACTERS = 1000
REMEMBERED_CHARACTERS = 4000

_FLAGS = """--yes-always --no-pretty --stream --no-fancy-input --no-check-update --no-analytics --no-show-release-notes
--no-show-model-warnings --no-gitignore --no-auto-commits --no-dirty-commits --no-detect-urls
--no-suggest-shell-commands --no-notifications"""
_ENV = {
    "BROWSER": "true",  # --yes-always opens help pages.
    "COLUMNS": "10000",  # It wraps its own messages.
    # Where git has no identity, aider would write a made-up one into the repository's configuration.
    "GIT_CONFIG_PARAMETERS": "'user.name=aider' 'user.email=aider@localhost'",
}
# When a reply names a file that is not in the chat, aider adds the file and silently drops that reply's edits.
_ADVICE = """

You work through aider and cannot run commands: editing files is your tool call. If aider answers that it added files
to the chat, it has thrown away the edits in your reply. Send all of them again, with your closing lines.
"""

_PIECE = re.compile(r"[^\n]{0,200}\n|[^\n]{201}")  # A line, or part of a long one, so that a reply still streams.
_COUNT = r"(\d[\d,]{0,10}(?:\.\d)?k?)"  # 22, 2.6k or 2,584
_TOKENS = re.compile(rf"Tokens: {_COUNT} sent,.* {_COUNT} received\.( Cost: .*)?\n")
_COST = re.compile(r"Cost: \$(\d{1,6}\.\d+) message, \$[\d.]+ session\.\n")
_TOKEN_LIMIT = re.compile(r"Model \S+ has hit a token limit!\n")
_LIMIT_COUNTS = re.compile(rf"Input tokens: ~{_COUNT} of .*\nOutput tokens: ~{_COUNT} of .*\n")
_RETRYING = re.compile(r"Retrying in [\d.]+ seconds\.\.\.\n")
_LITELLM_ERROR = re.compile(r"litellm\.(\w+Error|Timeout): .*", re.DOTALL)
_NOTE = re.compile(
    r"\s*$|Applied edit to |Skipping edits to |Initial repo scan |Repo-map can't include |Has it been deleted "
    r"|Warning: it's best to only add |https://aider\.chat/|Empty response received from LLM"
)
_STATUSES = {"AuthenticationError": 401, "PermissionDeniedError": 403, "NotFoundError": 404, "RateLimitError": 429}
_SECTIONS: dict[str, type[Text | Thinking]] = {"► **THINKING**\n": Thinking, "► **ANSWER**\n": Text}


class Aider(Adapter):
    name = "aider"
    abilities = Abilities(streams=True, resumes=True, sampling=True, tokens=True, cost=True)
    allowed = "may edit files; it runs no commands"
    install = "uv tool install --python 3.12 aider-chat"
    login = "Set your provider's API key, such as OPENAI_API_KEY or ANTHROPIC_API_KEY."
    minimum_version = "0.86.2"
    ignored_files = (".aider.tags.cache.*", ".aider.*history*")

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._stdout, self._stderr = TextStream(), TextStream()
        self._unfinished = ""
        self._reader = _OutputReader()

    @property
    def grace_seconds(self) -> float:
        return 0  # `End` comes before its exit only when it is about to retry or to give up.

    def command(self, prompt: str) -> Command:
        launch = self.launch
        message = launch.scratch / f"prompt-{launch.role}.md"
        # The line break keeps a leading / or ! from being run as a command.
        files = {message: "\n" + prompt + ("" if launch.role == "checkpoint" else _ADVICE)}
        history = launch.scratch / "history.md" if launch.keep or launch.conversation else None
        flags = [*_FLAGS.split(), "--message-file", str(message), "--input-history-file", os.devnull]
        flags += ["--chat-history-file", str(history or os.devnull)]
        flags += ["--restore-chat-history" if launch.conversation else "--no-restore-chat-history"]
        if history and not launch.conversation:
            files[history] = ""
        if launch.model:
            flags += ["--model", launch.model]
        if launch.sampling:
            settings = launch.scratch / "sampling.yml"
            extra = {"name": "aider/extra_params", "extra_params": dataclasses.asdict(launch.sampling)}
            files[settings] = json.dumps([extra])
            flags += ["--model-settings-file", str(settings)]
        if launch.role == "checkpoint":
            flags += ["--chat-mode", "ask", "--no-git"]
        elif not launch.in_repository:
            flags += ["--no-git"]  # Or it would make a repository of the folder.
        return Command((*launch.words, *flags, *launch.extra_args), _ENV, files)

    def prompt(self, text: str, attachments: tuple[Attachment, ...] = ()) -> list[Output]:
        return [CloseInput(), Conversation("history.md")] if self.launch.keep else [CloseInput()]

    def feed(self, data: bytes) -> list[Output]:
        text = self._unfinished + self._stdout.feed(data)
        pieces = _PIECE.findall(text)
        self._unfinished = text[sum(map(len, pieces)) :]
        if not data and self._unfinished:
            pieces.append(self._unfinished)
            self._unfinished = ""
        return [event for piece in pieces for event in self._reader.read(piece)]

    def feed_stderr(self, data: bytes) -> list[Output]:
        self._stderr.feed(data)
        return []

    def exited(self, code: int) -> list[Output]:
        if code == 2:  # From its argument parser, after a long usage text.
            return [Error(one_line(self._stderr.end.rpartition("aider: ")[2], 600), "fatal"), End()]
        return self._reader.finish() if code == 0 or self._reader.error() else []


class _OutputReader:
    """Sorts the pieces of aider's output into the model's replies, their usage, and failures."""

    def __init__(self) -> None:
        self._place: Literal["banner", "banner's end", "notes", "reply", "limit", "over"] = "banner"
        self._section: type[Text | Thinking] = Text
        self._held: list[Text | Thinking] | None = None
        self._since_reply = ""  # The end of all that was printed since the last whole reply.
        self._replied = False
        self._unapplied = False

    def read(self, piece: str) -> list[Output]:
        before, self._since_reply = self._since_reply, (self._since_reply + piece)[-REMEMBERED_CHARACTERS:]
        match self._place:
            case "over":
                return []
            case "banner" | "banner's end":
                return self._on_banner(piece)
            case "limit":
                return self._on_limit()
        if tokens := _TOKENS.fullmatch(piece):
            return self._end_reply(_count(tokens[1]), _count(tokens[2]), _COST.search(piece))
        if _RETRYING.fullmatch(piece) and (error := _litellm_error(before)):
            return self._retry(error) if self._replied else self._over(error, End())
        if _TOKEN_LIMIT.fullmatch(piece):
            self._place = "limit"
            return []
        if piece.startswith("Applied edit to "):
            self._unapplied = False
        if self._place == "notes":
            if cost := _COST.fullmatch(piece):  # On a line of its own when the cache was both read and written.
                return [Usage(cost_usd=float(cost[1]))]
            names_a_file = before.endswith("\n\n") and re.fullmatch(r"[\w./@+-]+\n", piece)
            if names_a_file or _NOTE.match(piece):
                return []
            self._place = "reply"
            self._held = [] if self._replied or piece.startswith("litellm.") else None
        return self._on_reply(piece)

    def error(self) -> Error | None:
        return _litellm_error(self._since_reply)

    def finish(self) -> list[Output]:
        """Say how the turn ended, once aider has exited."""
        if self._place == "over":
            return []
        if error := self.error():
            return [error, End()]
        if not self._replied:
            kind: FailureClass | None = "fatal" if self._place == "banner" else None
            return [Error(f"aider gave no reply: {one_line(self._since_reply[-600:], 600)}", kind), End()]
        dropped = Remark("aider did not apply the model's last edits.")
        return [dropped, End()] if self._unapplied else [End()]

    def _on_banner(self, piece: str) -> list[Output]:
        if piece.startswith("No LLM model was specified"):  # Next it would wait minutes for a login in a browser.
            return self._over(Error("aider is not logged in: it has no model and no API key.", "fatal"), End())
        if piece.startswith("Repo-map: "):
            self._place = "banner's end"
        elif piece == "\n" and self._place == "banner's end":
            self._place, self._since_reply = "notes", "\n"
        return []

    def _on_reply(self, piece: str) -> list[Output]:
        if piece in _SECTIONS:
            self._section = _SECTIONS[piece]
            return []
        self._unapplied |= piece.startswith(">>>>>>> REPLACE")
        if self._held is None:
            return [self._section(piece)]
        self._held.append(self._section(piece))
        return self._release() if sum(len(held.text) for held in self._held) > HELD_CHARACTERS else []

    def _retry(self, error: Error) -> list[Output]:
        self._place, self._held, self._since_reply = "notes", None, "\n"
        return [Retrying(error.message, error.kind, error.status)]

    def _on_limit(self) -> list[Output]:
        """Tell a full context from a reply that was cut. aider words both alike, so only its counts differ."""
        if not (counts := _LIMIT_COUNTS.search(self._since_reply)):
            return []
        if not _count(counts[2]):
            return self._over(Error("The prompt does not fit the model's context window.", "overflow"), End())
        return self._over(*self._end_reply(_count(counts[1]), _count(counts[2]), None), End("length"))

    def _end_reply(self, sent: int, received: int, cost: re.Match[str] | None) -> list[Output]:
        self._place, self._section, self._since_reply, self._replied = "notes", Text, "\n", True
        if not received:  # It prices even a request that was refused for its size.
            return self._release()
        return [*self._release(), Usage(sent, received, float(cost[1]) if cost else None), MessageEnd()]

    def _release(self) -> list[Output]:
        held, self._held = self._held or [], None
        return [*held]

    def _over(self, *events: Output) -> list[Output]:
        self._place = "over"
        return list(events)


def _litellm_error(output: str) -> Error | None:
    found = _LITELLM_ERROR.search(output)
    if not found:
        return None
    # Its own advice would sway the classing: every rate limit is followed by "check your quotas".
    message = one_line(found[0].partition("\nThe API provider")[0], 1000)
    return Error(message, "overflow" if found[1] == "ContextWindowExceededError" else None, _STATUSES.get(found[1]))


def _count(text: str) -> int:
    return round(float(text.removesuffix("k").replace(",", "")) * (1000 if text.endswith("k") else 1))
