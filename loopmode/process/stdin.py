"""A child's stdin, as a pipe or as a terminal's keyboard. Neither ever blocks."""

import os
import re
import termios
import time

from loopmode.core.text import plain

SETTLE_SECONDS = 0.2  # Of silence, before typing.
PATIENCE_SECONDS = 2.0  # For a program that shows no sign of reading, before typing all the same.
QUESTION_SECONDS = 2.0  # Of silence, before a question counts as left waiting.
SCREEN_CHARACTERS = 600

_EOF = b"\x04"
_LONG_LINE = re.compile(rb"[^\n]{1000}")  # In line mode a terminal keeps 4,096 bytes of a line, and 1,024 on macOS.
_CONTROL_KEYS = bytes([*range(9), *range(11, 32), 127])
_CONFIRMATION = re.compile(
    r"\b(?:y(?:es)?\)? ?[/|,] ?\(?no?\b|press (?:enter|return|any key)|pass(?:word|phrase)[^:]{0,60}:$)"
    r"|\b(?:allow|approve|proceed|continue|trust|sure|overwrite)\b[^?]{0,100}\?\W{0,4}$",
    re.IGNORECASE,
)
_MENU = re.compile(
    r"^[^a-z\n]{0,9}yes\b.*\n(?:.*\n){0,3}[^a-z\n]{0,9}no\b.*(?:\n.*){0,3}\Z", re.IGNORECASE | re.MULTILINE
)


class Pipe:
    """Writes to a child's stdin pipe as fast as the child reads."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self._unsent = bytearray()
        self._finished = self._closed = False

    def send(self, data: bytes) -> None:
        if not self._finished:
            self._unsent += data
            self.write()

    def finish(self) -> None:
        """Close the pipe once all that is unsent has been written."""
        self._finished = True
        self.write()

    def has_input(self) -> bool:
        return bool(self._unsent)

    def write(self) -> None:
        try:
            if self._unsent:
                del self._unsent[: os.write(self.descriptor, self._unsent)]
        except BlockingIOError:
            return
        except OSError:  # The child closed its end.
            self.close()
        if self._finished and not self._unsent:
            self.close()

    def close(self) -> None:
        if not self._closed:
            os.close(self.descriptor)
        self._unsent.clear()
        self._finished = self._closed = True


class Keyboard:
    """Types a prompt into a terminal without ever answering a question.

    Whatever is typed ahead would answer the next question, and so would an end of input, which many programs take for
    the default. So the first line waits until the program has settled, the rest waits until it has settled again, and
    nothing is typed while the screen ends in a request for confirmation.
    """

    def __init__(self, descriptor: int, childs_end: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self._childs_end = childs_end
        self._untyped = bytearray()
        self._typing = bytearray()
        self._screen = ""
        self._begun = self._finished = self._closed = False
        self._active_at = self._typed_at = time.monotonic()

    def send(self, data: bytes) -> None:
        if not self._finished:
            self._untyped += data.translate(None, _CONTROL_KEYS)

    def finish(self) -> None:
        if not self._finished and (self._begun or self._untyped):
            self._untyped += _EOF if self._untyped.endswith(b"\n") else b"\n" + _EOF
        self._finished = True

    def saw(self, output: bytes) -> None:
        if text := plain(output[-2 * SCREEN_CHARACTERS :].decode(errors="replace")):  # Not just a blinking cursor.
            self._screen = (self._screen + text)[-SCREEN_CHARACTERS:]
            self._active_at = time.monotonic()

    def is_holding_back(self) -> bool:
        return bool(self._untyped)

    def has_input(self) -> bool:
        if self._untyped and not self._typing and self._may_type():
            size = len(self._untyped) if self._begun else self._untyped.find(b"\n") + 1 or len(self._untyped)
            keys = bytes(self._untyped[:size])
            del self._untyped[:size]
            # In the middle of a line, the EOF key hands over what is there and is not itself read.
            self._typing += _LONG_LINE.sub(rb"\g<0>" + _EOF, keys) if self._in_line_mode() else keys
            self._begun = True
        return bool(self._typing)

    def write(self) -> None:
        try:
            del self._typing[: os.write(self.descriptor, self._typing)]
        except BlockingIOError:
            return
        except OSError:  # The child hung up.
            self._typing.clear()
        self._active_at = self._typed_at = time.monotonic()

    def awaits_input(self) -> bool:
        if self._closed or time.monotonic() - self._active_at < QUESTION_SECONDS:
            return False
        if self._asks_to_confirm():
            return self._is_read() or not self._in_line_mode() or not self._screen.endswith("\n")
        if self._untyped or self._typing:
            return False
        return self._is_read() if self._in_line_mode() else self._screen.rstrip().endswith("?")

    def close(self) -> None:
        if not self._closed:
            os.close(self._childs_end)
            os.close(self.descriptor)
        self._closed = True

    def _may_type(self) -> bool:
        now = time.monotonic()
        listening = self._is_read() or not self._in_line_mode()
        settled = listening and now - self._active_at >= SETTLE_SECONDS
        return (settled or now - self._typed_at >= PATIENCE_SECONDS) and not self._asks_to_confirm()

    def _asks_to_confirm(self) -> bool:
        screen = self._screen.rstrip()
        return bool(_CONFIRMATION.search(screen.rpartition("\n")[2]) or _MENU.search(screen))

    def _in_line_mode(self) -> bool:
        try:
            return bool(termios.tcgetattr(self.descriptor)[3] & termios.ICANON)
        except termios.error:  # The child hung up, and its exit is on its way.
            return True

    def _is_read(self) -> bool:
        """Whether the child is blocked in a read of the terminal.

        Linux lets in one reader at a time, so an empty read is refused while another is waiting.
        """
        try:
            os.read(self._childs_end, 0)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False
