"""Lets a supervisor take another command after a short one, which can cost less than a fork and an exit.

An idle supervisor sends the fork server an offer: one end of a socket, on which it waits for a request.
"""

import select
import socket
from contextlib import suppress

from tilldawn.runner.supervisor.system import SYSTEM

SHORT = 1.0
"""Seconds. After a longer command, a fork no longer matters, and the supervisor may have grown."""
MAX_IDLE = 0.5
MAX_DESCRIPTORS = 5


def receive(requests: socket.socket) -> list[int]:
    """The descriptors of the next request; none if the other end has closed."""
    return socket.recv_fds(requests, 1, MAX_DESCRIPTORS)[1]


def pass_to_idle(offers: socket.socket, descriptors: list[int]) -> bool:
    """False if no supervisor is waiting."""
    while True:
        try:
            [offer] = receive(offers)
        except BlockingIOError:
            return False
        with socket.socket(fileno=offer) as supervisor, suppress(ConnectionError):  # it has stopped waiting
            socket.send_fds(supervisor, [b"k"], descriptors)
            return True


def wait_for_request(offering: socket.socket, last_seconds: float) -> list[int]:
    """No descriptors if this supervisor is to exit."""
    # Only a subreaper is sure that nothing of the last command is left.
    if last_seconds > SHORT or not SYSTEM.adopts_orphans:
        return []
    ours, theirs = socket.socketpair()
    with ours, suppress(OSError):  # the fork server is gone, or has enough offers
        with theirs:
            socket.send_fds(offering, [b"o"], [theirs.fileno()])
        select.select([ours], [], [], MAX_IDLE)
        # On Linux, a request that has arrived can still be read, and a later one fails at its sender.
        ours.shutdown(socket.SHUT_RD)
        return receive(ours)
    return []
