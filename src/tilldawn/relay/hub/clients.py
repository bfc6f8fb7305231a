"""What a relay remembers of each connection and each network."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Protocol

from tilldawn.relay import frames as f
from tilldawn.relay.hub.presence import PresenceTable


class ClientSocket(Protocol):
    def send(self, data: bytes) -> None: ...
    def close(self, code: int, reason: str) -> None: ...
    def allow_large_frames(self) -> None: ...
    @property
    def backlog(self) -> int: ...


class BacklogShares:
    """Whose bytes wait in the queue of a server, which all its runners share."""

    def __init__(self) -> None:
        self._waiting = deque[tuple[int, int, int]]()
        self._sizes = Counter[int]()

    def add(self, sender: int, size: int, server: "HubClient") -> int:
        """Returns how much of the sender's will then be waiting."""
        drained = server.written - server.socket.backlog
        while self._waiting and self._waiting[0][0] <= drained:
            _, earlier, gone = self._waiting.popleft()
            self._sizes[earlier] -= gone
            if not self._sizes[earlier]:
                del self._sizes[earlier]
        self._waiting.append((server.written + size, sender, size))
        self._sizes[sender] += size
        return self._sizes[sender]


@dataclass(eq=False, slots=True)
class HubClient:
    id: int
    socket: ClientSocket
    heard_at: float
    nonce: str
    network: "RelayNetwork | None" = None
    """Set once it is let in."""
    name: str = ""
    key: str = ""
    waiting: f.RelayHello | None = None
    """Of a runner that waits for a server's word."""
    answered_at: float = 0.0
    written: int = 0
    shares: BacklogShares | None = None
    """Of a server."""


@dataclass(eq=False)
class RelayNetwork:
    name: str
    hosts: PresenceTable
    roster: f.Roster | None = None
    servers: dict[int, HubClient] = field(default_factory=dict)
    runners: dict[int, HubClient] = field(default_factory=dict)
    subscribers: set[HubClient] = field(default_factory=set)
    number: int = 0
