"""A real pseudo-terminal, with an emulator that shows what a person would see in it."""

import fcntl
import os
import pty
import select
import subprocess
import termios

import pyte

from tests.support.project import LOOP, wait_for


class Screen:
    """The test keeps the terminal open, as a shell does, so its modes can be read after the command has gone."""

    def __init__(self, project, *args, size=(80, 24), env=None, command=(LOOP,), emulator=pyte.Screen):
        self._master, self._slave = pty.openpty()
        self.display = emulator(*size)
        self.resize(*size)
        self.raw = b""
        self._stream = pyte.ByteStream(self.display)
        self._modes = termios.tcgetattr(self._slave)
        self.process = subprocess.Popen(
            [*command, *map(str, args)],
            cwd=project.path,
            env={**project.env, "TERM": "xterm-256color", **(env or {})},
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self._slave)

    @property
    def lines(self):
        while self._master and select.select([self._master], [], [], 0)[0]:
            data = os.read(self._master, 65536)
            self.raw += data
            self._stream.feed(data)
        return [line.rstrip() for line in self.display.display]

    @property
    def text(self):
        return "\n".join(self.lines)

    def shows(self, *wanted):
        try:
            wait_for(lambda: all(part in self.text for part in wanted), 30)
        except AssertionError:
            raise AssertionError(f"{wanted} never appeared in:\n{self.text}") from None

    def press(self, keys):
        os.write(self._master, keys.encode())

    def resize(self, columns, rows):
        self.display.resize(rows, columns)
        termios.tcsetwinsize(self._master, (rows, columns))

    def stall(self):
        termios.tcflow(self._slave, termios.TCOOFF)

    def hang_up(self):
        if self._master:
            os.close(self._master)
            self._master = None

    def exit_code(self):
        wait_for(lambda: self.lines and self.process.poll() is not None)
        assert "Traceback" not in self.text
        return self.process.returncode

    def restored(self):
        on_main_screen = self.raw.count(b"\x1b[?1049h") == self.raw.count(b"\x1b[?1049l") == 1
        wraps = pyte.modes.DECAWM in self.display.mode
        same_modes = termios.tcgetattr(self._slave) == self._modes
        return on_main_screen and wraps and same_modes and not self.display.cursor.hidden
