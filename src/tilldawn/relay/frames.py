"""What travels between a relay and its clients: a version byte, a kind byte and a body."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints, ValidationError

from tilldawn.core.fields import Model, Name, Shape

VERSION = 1
SMALL_FRAME = 128 << 10
"""The limit on what a runner, or a client that has not proved who it is, may send."""
LARGE_FRAME = 32 << 20
"""The limit on frames that list a whole network."""
CHANNEL_WINDOW = 1 << 20
"""How far one end of a path may be ahead of what the other has received."""
POLICY_VIOLATION, RESTARTING = 1008, 1012
"""WebSocket close codes."""
CLOSE_TIMEOUT = 2.0

# No space, slash or @, so that a name is safe in `network/host`, in a git ref and as an actor.
HostName = Annotated[
    str,
    Shape(
        r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$",
        "use up to 63 ASCII letters and digits, and after the first also _ . -",
    ),
]
UrlSafeText = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{0,200}$")]
"""Keys, signatures and tokens, in URL-safe base64."""
Port = Annotated[int, Field(ge=1, le=65535)]
ConnectionId = Annotated[int, Field(ge=0, lt=2**64)]


class BadFrame(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class FrameBody(Model):
    """A later release may add fields without a new version."""

    model_config = ConfigDict(extra="ignore")


class HostEntry(FrameBody):
    """What a runner says of itself."""

    labels: list[Name] = Field(default=[], max_length=100)
    slots: int = Field(default=0, ge=0, le=1000)
    ports: list[Port] = Field(default=[], max_length=1000)


class Challenge(FrameBody):
    nonce: UrlSafeText


class RelayHello(FrameBody):
    role: Literal["runner", "server"]
    key: UrlSafeText
    signature: UrlSafeText
    relay: list[Annotated[str, StringConstraints(pattern=r"^\S+$")]] = Field(default=[], max_length=2)
    """Whom the client has dialled. It is signed, so that one relay cannot pass a hello on to another."""
    network: UrlSafeText = ""
    name: HostName = "server"
    voucher: UrlSafeText = ""
    token: UrlSafeText = ""
    entry: HostEntry = HostEntry()


class Welcome(FrameBody):
    heartbeat: float = Field(gt=0)


class Refused(FrameBody):
    code: UrlSafeText
    detail: str = Field(max_length=1000)
    signature: UrlSafeText = ""
    """From a DISMISS."""


class Ping(FrameBody):
    pass


class Pong(FrameBody):
    pass


class Sub(FrameBody):
    network: UrlSafeText


class Unsub(FrameBody):
    pass


class Snap(FrameBody):
    incarnation: UrlSafeText
    number: int
    hosts: dict[str, HostEntry]
    """Those that are online, by `network/host`."""


class Presence(FrameBody):
    incarnation: UrlSafeText
    number: int
    hosts: dict[str, HostEntry | None]
    """None: offline."""


class Announce(FrameBody):
    entry: HostEntry


class Roster(FrameBody):
    """Who may connect: public keys by name. Whoever is not named is revoked."""

    version: int
    members: dict[HostName, UrlSafeText]
    invites: dict[HostName, UrlSafeText]


class Enrol(FrameBody):
    name: HostName
    key: UrlSafeText
    voucher: UrlSafeText
    connection: ConnectionId


class Dismiss(FrameBody):
    """The network's word that it does not want a runner."""

    connection: ConnectionId
    signature: UrlSafeText


class Peer(FrameBody):
    connection: ConnectionId


class Gone(FrameBody):
    connection: ConnectionId


class Counters(FrameBody):
    subs: int = 0
    snaps: int = 0
    pushed: int = 0
    rejected: int = 0
    status_hits: int = 0
    reasons: dict[str, int] = {}
    """`rejected`, by reason."""


class RelayStatus(FrameBody):
    """The answer at /status."""

    hosts: dict[str, HostEntry]
    counters: Counters


@dataclass(frozen=True, slots=True)
class Data:
    connection: int
    """To the relay: whom it is for. From the relay: who sent it."""
    payload: bytes


Frame = FrameBody | Data

# A number is never given to another kind.
KINDS: dict[int, type[FrameBody]] = {
    1: Challenge,
    2: RelayHello,
    3: Welcome,
    4: Refused,
    5: Ping,
    6: Pong,
    7: Sub,
    8: Unsub,
    9: Snap,
    10: Presence,
    11: Announce,
    12: Roster,
    13: Enrol,
    14: Peer,
    15: Gone,
    16: Counters,
    18: Dismiss,
}
DATA = 17
_NUMBERS = {kind: number for number, kind in KINDS.items()}


def encode(frame: Frame) -> bytes:
    if isinstance(frame, Data):
        return bytes((VERSION, DATA)) + frame.connection.to_bytes(8) + frame.payload
    return bytes((VERSION, _NUMBERS[type(frame)])) + frame.model_dump_json().encode()


def decode(data: bytes | str) -> Frame:
    if isinstance(data, str) or len(data) < 2:
        raise BadFrame("malformed_frame")
    if data[0] != VERSION:
        raise BadFrame("unknown_version")
    if data[1] == DATA:
        if len(data) < 10:
            raise BadFrame("malformed_frame")
        return Data(int.from_bytes(data[2:10]), data[10:])
    if data[1] not in KINDS:
        raise BadFrame("unknown_frame")
    try:
        return KINDS[data[1]].model_validate_json(data[2:])
    except ValidationError:
        raise BadFrame("malformed_frame") from None
