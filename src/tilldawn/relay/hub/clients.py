"""What a relay remembers of each connection and each network."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Protocol

from tilldawn.relay import frames as f
from tilldawn.relay.hub.presence import PresenceTable


class ClientSocket(Protocol):
    """What the hub needs of a client's socket. No method blocks."""

    def send(self, data: bytes) -> None: ...
    def close(self, code: int, reason: str) -> None: ...
    def allow_large_frames(self) -> None: ...
    @property
    def backlog(self) -> int: ...


class BacklogShares:
    """Counts each runner's share of the bytes that are queued for one server."""

    def __init__(self) -> None:
        self._waiting = deque[tuple[int, int, int]]()
        self._sizes = Counter[int]()

    def add(self, sender: int, size: int, server: "HubClient") -> int:
        """Returns how many of the sender's bytes are then queued."""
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
    """One connection to the relay, from its acceptance to its end."""

    id: int
    socket: ClientSocket
    heard_at: float
    nonce: str
    network: "RelayNetwork | None" = None
    """Set once the client is admitted."""
    name: str = ""
    key: str = ""
    waiting: f.RelayHello | None = None
    """The hello of a runner that waits for a server to enrol or dismiss it."""
    answered_at: float = 0.0
    written: int = 0
    shares: BacklogShares | None = None
    """Set only for a server."""


@dataclass(eq=False)
class RelayNetwork:
    """The roster, presence and connections of one network at the relay."""

    name: str
    hosts: PresenceTable
    roster: f.Roster | None = None
    servers: dict[int, HubClient] = field(default_factory=dict)
    runners: dict[int, HubClient] = field(default_factory=dict)
    subscribers: set[HubClient] = field(default_factory=set)
    number: int = 0
