"""A command in a terminal of its own."""

import os
import pty
import re
import select
import signal
import subprocess
import termios
from contextlib import suppress

from tests.support import eventually
from tests.support.server import TILLDAWN


class Terminal:
    def __init__(self, server, *args):
        self._keyboard, screen = pty.openpty()
        termios.tcsetwinsize(screen, (60, 120))
        self.shown, self._first_mode = b"", termios.tcgetattr(screen)
        self._process = subprocess.Popen(
            [*server.prefix, TILLDAWN, *map(str, args)],
            env=server.env | {"TERM": "xterm-256color"},
            stdin=screen,
            stdout=screen,
            stderr=screen,
            start_new_session=True,
        )
        self._screen = screen

    def _read(self):
        while select.select([self._keyboard], [], [], 0)[0]:
            self.shown += os.read(self._keyboard, 1 << 16)
        return self.shown.decode(errors="replace")

    def expect(self, text, then=""):
        with suppress(AssertionError):
            eventually(lambda: text in self._read() or self._process.poll() is not None)
        assert text in self._read(), re.sub(r"(\x1b\[[\d;?]*\w|\s)+", " ", self._read())[-1000:]
        self.type(then)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._screen, (rows, columns))
        self._process.send_signal(signal.SIGWINCH)

    def status(self):
        eventually(lambda: self._read() and self._process.poll() is not None)
        return self._process.returncode

    @property
    def is_as_at_first(self):
        return termios.tcgetattr(self._screen) == self._first_mode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """As when its window is closed."""
        self._process.send_signal(signal.SIGHUP)
        self.status()
        os.close(self._keyboard)
        os.close(self._screen)
