"""Runs a command in the sandbox on a terminal of its own, joined to the user's.

    own_terminal.py COMMAND...

The sandbox does not control the user's terminal, so that nothing in it can type there. Without one of its
own, a shell would have no job control and Ctrl-C would reach nothing.
"""

import os
import pty
import select
import signal
import sys
import termios
import threading
import tty
from contextlib import suppress


def _pass_on(source: int, target: int) -> bool:
    """Returns False once either side has closed."""
    with suppress(OSError):
        rest = data = os.read(source, 1 << 16)
        while rest:
            rest = rest[os.write(target, rest) :]
        return bool(data)
    return False


def _pass_on_keys(terminal: int) -> None:
    while _pass_on(0, terminal):
        pass


def main(*argv: str) -> int:
    """Leaves the user's terminal in raw mode: whoever started the sandbox restores it."""
    size = termios.tcgetwinsize(0)
    child, terminal = pty.fork()
    if child == 0:
        termios.tcsetwinsize(0, size)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
            signal.signal(number, signal.SIG_DFL)
        os.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *argv])
    signal.signal(signal.SIGWINCH, lambda *_: termios.tcsetwinsize(terminal, termios.tcgetwinsize(0)))
    tty.setraw(0, termios.TCSANOW)
    threading.Thread(target=_pass_on_keys, args=[terminal], daemon=True).start()
    # Not until the terminal closes: a job in the background may hold it open.
    ended = status = 0
    while not ended:
        if select.select([terminal], [], [], 0.1)[0] and not _pass_on(terminal, 1):
            return _exit_code(os.waitpid(child, 0)[1])
        ended, status = os.waitpid(child, os.WNOHANG)
    for _ in range(64):  # more than a terminal buffers
        if not (select.select([terminal], [], [], 0)[0] and _pass_on(terminal, 1)):
            break
    return _exit_code(status)


def _exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
