"""Why a connection, a channel or a stream could not be opened, or has ended."""

from tilldawn.core.errors import Unavailable
from tilldawn.relay.frames import Refused


class ConnectionLost(Unavailable):
    """A connection, channel or stream failed to open or has ended. `code` says why."""


class RelayRestarting(ConnectionLost):
    """The relay announced a planned restart. Clients reconnect at random within `spread` seconds."""

    def __init__(self, url: str, milliseconds: str) -> None:
        super().__init__("restarting", f"The relay at {url} is shutting down.")
        self.spread = int(milliseconds) / 1000 if milliseconds.isdecimal() else 0.0


class ConnectionRejected(ConnectionLost):
    """The relay answered the hello with REFUSED. `signature` is set if a server dismissed the runner."""

    def __init__(self, frame: Refused) -> None:
        super().__init__(frame.code, frame.detail)
        self.signature = frame.signature
