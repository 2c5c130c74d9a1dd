"""Decides whether a failed request ends the turn, or is sent again within it. Times are monotonic, and are passed in.

Until the model has responded there is nothing to lose, so the agent gets one quick retry and the runner does any longer
waiting. After that the conversation holds paid work, and a passing fault is waited out in place for `retry_timeout`.
"""

from loopmode.core import events
from loopmode.core.backoff import doubled
from loopmode.core.records import Failure

QUICK_RETRY_SECONDS = 10
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 2, 60


class Retries:
    def __init__(self, retry_timeout: float) -> None:
        self._retry_timeout = retry_timeout
        self.has_response = False
        self._since: float | None = None  # When the requests began to fail.
        self._agents_retries = self._our_retries = 0
        self._was_prompted_to_compact = False
        self._awaited: events.Error | None = None  # What the agent is retrying.

    def observe(self, event: events.Event) -> None:
        """Note a response from the model. Text and tokens do not show success: one that breaks off has them too."""
        if isinstance(event, events.ToolCall):
            self.note_success()
        elif isinstance(event, events.Usage) and event.output_tokens:
            self.has_response, self._awaited = True, None
        elif isinstance(event, events.Text | events.Thinking):
            self._awaited = None

    def note_success(self) -> None:
        """End a run of failures, since a response has come whole."""
        self.has_response, self._was_prompted_to_compact = True, False
        self._since, self._agents_retries, self._our_retries, self._awaited = None, 0, 0, None

    def lets_agent_retry(self, error: events.Error, failure: Failure, wait: float | None, now: float) -> bool:
        """Whether to await the agent's own retry. `wait` is how long the failure is said to last."""
        self._agents_retries += 1
        self._awaited = error
        seconds_left = self._seconds_left(now)
        if failure.kind == "limit" and wait is None:
            return False
        if self._agents_retries == 1 and (wait or 0) <= QUICK_RETRY_SECONDS:  # It rides out a blip, or renews a token.
            return True
        return self.has_response and failure.kind != "fatal" and (wait or 0) < seconds_left

    def wait_before_prompting(
        self, error: events.Error, failure: Failure, wait: float | None, now: float
    ) -> float | None:
        """For an agent that has given up: the seconds until it is prompted to carry on, or None to end the turn."""
        self._awaited = None
        is_throttle = failure.kind == "limit" and error.kind is None and wait is not None
        is_unknown = failure.unexplained and not failure.fix  # With a fix, it also reads as a throttle or an outage.
        will_pass = is_throttle or (failure.kind == "transient" and not is_unknown)
        seconds = max(wait or 0, doubled(FIRST_WAIT_SECONDS, self._our_retries, LONGEST_WAIT_SECONDS))
        if not (self.has_response and will_pass and seconds < self._seconds_left(now)):
            return None
        self._our_retries += 1
        return seconds

    def may_prompt_after_overflow(self) -> bool:
        """Whether to prompt an agent that compacts only when prompted. It gets one chance for each overflow."""
        is_first, self._was_prompted_to_compact = not self._was_prompted_to_compact, True
        return self.has_response and is_first

    def overdue(self, now: float) -> events.Error | None:
        """The error that the agent has been sitting out for too long. Some never say how long they will wait."""
        if self._since is None or now - self._since < max(self._retry_timeout, LONGEST_WAIT_SECONDS):
            return None
        return self._awaited

    def _seconds_left(self, now: float) -> float:
        if self._since is None:
            self._since = now
        return self._since + self._retry_timeout - now
