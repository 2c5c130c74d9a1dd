"""Every detector behind one method: the guardian and `loop inspect` see the same alarms."""

from loopmode.core.events import Event, MessageEnd, Text, Thinking, ToolCall, ToolResult
from loopmode.core.records import Alarm
from loopmode.stuck.staleness import Staleness
from loopmode.stuck.step import KEPT_CHARS
from loopmode.stuck.text import Repetition

RUNAWAY_TEXT, RUNAWAY_THINKING = "runaway_text", "runaway_thinking"


class Detectors:
    """Runs every detector over the events of one turn."""

    def __init__(self, *, text_scale: float = 1.0, step_scale: float = 1.0) -> None:
        self.steps = Staleness(step_scale)
        self.rounds = 0  # How often the model has answered, as far as the events show. Parallel calls are one round.
        self._text = Repetition(text_scale)
        self._thinking = Repetition(text_scale)
        self._opening = ""  # Of the message under way.
        self._unanswered: str | None = None  # The opening of the last message, until a tool event follows it.
        self._calling = False

    def observe(self, event: Event) -> Alarm | None:
        match event:
            case Text(text):
                self._opening += text[: KEPT_CHARS - len(self._opening)]
                return _runaway(RUNAWAY_TEXT, self._text.feed(text))
            case Thinking(text):
                return _runaway(RUNAWAY_THINKING, self._thinking.feed(text))
            case MessageEnd():
                return self._end_message()
            case ToolCall():
                self._text.forget()
                self._thinking.forget()
                self._opening, self._unanswered, self._calling = "", None, True
                self.steps.call(event)
            case ToolResult():
                self.rounds += self._calling
                self._unanswered, self._calling = None, False
                return self.steps.result(event)
        return None

    def _end_message(self) -> Alarm | None:
        # A message's calls may be reported after its end, so only the next end shows that it had none.
        without_tool, self._unanswered, self._opening = self._unanswered, self._opening.strip(), ""
        text, thinking = self._text.finish(), self._thinking.finish()
        alarm = None
        if without_tool is not None:
            self.rounds += 1
            alarm = self.steps.reply(without_tool)
        return _runaway(RUNAWAY_TEXT, text) or _runaway(RUNAWAY_THINKING, thinking) or alarm


def _runaway(kind: str, chars: int | None) -> Alarm | None:
    """Make the alarm for runaway text, if there was any.

    It quotes none of the text, since the evidence goes into later prompts and could start the repetition again.
    """
    if chars is None:
        return None
    what = "reply" if kind == RUNAWAY_TEXT else "thinking"
    return Alarm(kind, f"the last {chars:,} characters of the {what} mostly repeated themselves")
