"""Reads keys from and draws on the live view's terminal, and restores its settings afterwards."""

import codecs
import os
import re
import select
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Alternate screen, no cursor, no wrapping, and pastes marked as such so that their letters are not taken for keys.
_ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h"
_LEAVE = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l"
LEAVE_SECONDS = 2
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|.", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(\[[0-?]*)?\Z")


def available() -> bool:
    """Whether the live view can use this terminal. A background job cannot, since the kernel would stop it."""
    try:
        capable = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        return capable and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, AttributeError):  # Python has None for a stream that was closed.
        return False


class Terminal:
    """Non-blocking input and output. Its methods raise OSError or EOFError once the window is closed."""

    def __init__(self, output: int) -> None:
        self._output, self._unwritten = output, b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def size(self) -> tuple[int, int]:
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
        return columns or 80, rows or 24

    def write(self, text: str) -> None:
        self._unwritten += text.encode(sys.stdout.encoding, "replace")
        self.drain(0)

    def drain(self, timeout: float) -> bool:
        """Write what is waiting. Returns False if the terminal takes no output, as behind a stalled connection."""
        while self._unwritten and select.select([], [self._output], [], timeout)[1]:
            try:
                self._unwritten = self._unwritten[os.write(self._output, self._unwritten) :]
            except BlockingIOError:
                break
        return not self._unwritten

    def keys(self, timeout: float) -> list[str]:
        """Wait for keys, each a character or a whole escape sequence. An escape that nothing follows is Esc."""
        if not select.select([sys.stdin], [], [], min(timeout, 0.05) if self._held else timeout)[0]:
            held, self._held = self._held, ""
            return [held] if held else []
        data = os.read(sys.stdin.fileno(), 4096)
        if not data:
            raise EOFError
        text = self._held + self._decoder.decode(data)
        self._held = unfinished[0] if (unfinished := _UNFINISHED.search(text)) else ""
        return _KEY.findall(text.removesuffix(self._held))


@contextmanager
def full_screen() -> Iterator[Terminal]:
    """Switch to the alternate screen and to unbuffered keys, and switch back afterwards."""
    keyboard = sys.stdin.fileno()
    before = termios.tcgetattr(keyboard)
    during = termios.tcgetattr(keyboard)
    during[0] &= ~termios.IXON  # Ctrl-S would freeze the view.
    during[3] &= ~(termios.ICANON | termios.ECHO)
    during[6][termios.VMIN], during[6][termios.VTIME] = 1, 0
    # Ctrl-C still signals. Ctrl-Z and Ctrl-\ do not, since they would leave the shell on the alternate screen.
    during[6][termios.VSUSP] = during[6][termios.VQUIT] = os.fpathconf(keyboard, "PC_VDISABLE")
    output = os.open("/dev/tty", os.O_WRONLY | os.O_NONBLOCK)  # Not stdout, whose flags the shell shares.
    terminal = Terminal(output)
    try:
        termios.tcsetattr(keyboard, termios.TCSANOW, during)
        terminal.write(_ENTER)
        yield terminal
    finally:
        with suppress(OSError, termios.error):
            termios.tcflush(keyboard, termios.TCIFLUSH)  # Keys meant for the view must not reach the shell.
            termios.tcsetattr(keyboard, termios.TCSANOW, before)
            terminal.write(_LEAVE)
            terminal.drain(LEAVE_SECONDS)
        os.close(output)
