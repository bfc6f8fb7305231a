"""The ports that a runner publishes: those on which a process in a card's folder listens."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

_LOCALHOST = ("127.0.0.1", "::1", "0.0.0.0", "::")


def listening(work: Path) -> dict[str, set[int]]:
    """By folder. Sockets inside a sandbox's own network are not seen, so they open nothing outside it."""
    found: defaultdict[str, set[int]] = defaultdict(set)
    for process in psutil.process_iter(["cwd"]):
        if work in (place := Path(process.info["cwd"] or "/")).parents:
            with suppress(psutil.Error):
                found[place.relative_to(work).parts[0]] |= {
                    socket.laddr.port
                    for socket in process.net_connections("tcp")
                    if socket.status == psutil.CONN_LISTEN and socket.laddr and socket.laddr.ip in _LOCALHOST
                }
    return dict(found)
