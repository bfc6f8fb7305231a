"""The frames between a relay and its clients: a version byte, a kind byte and a body."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints, ValidationError

from tilldawn.core.fields import Model, Name, Shape

VERSION = 1
SMALL_FRAME = 128 << 10
"""The size limit for runners, and for clients that have not authenticated."""
LARGE_FRAME = 32 << 20
"""The size limit for frames that list a whole network."""
CHANNEL_WINDOW = 1 << 20
"""How many unacknowledged bytes one side of a channel may have in flight."""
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
    """A peer broke the protocol. `reason` is the code that is sent back and counted."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class FrameBody(Model):
    """The base of JSON frames. Unknown fields are ignored, so a release can add some."""

    model_config = ConfigDict(extra="ignore")


class HostEntry(FrameBody):
    """A runner's labels, slots and published ports."""

    labels: list[Name] = Field(default=[], max_length=100)
    slots: int = Field(default=0, ge=0, le=1000)
    ports: list[Port] = Field(default=[], max_length=1000)


class Challenge(FrameBody):
    """The relay's first frame: a nonce for the client to sign."""

    nonce: UrlSafeText


class RelayHello(FrameBody):
    """A client's answer to the challenge, which says who it is."""

    role: Literal["runner", "server"]
    key: UrlSafeText
    signature: UrlSafeText
    relay: list[Annotated[str, StringConstraints(pattern=r"^\S+$")]] = Field(default=[], max_length=2)
    """The relay that the client dialled. It is signed, so a hello cannot be replayed at another."""
    network: UrlSafeText = ""
    name: HostName = "server"
    voucher: UrlSafeText = ""
    token: UrlSafeText = ""
    entry: HostEntry = HostEntry()


class Welcome(FrameBody):
    """The relay has admitted the client."""

    heartbeat: float = Field(gt=0)


class Refused(FrameBody):
    """The relay rejects a client or one of its requests."""

    code: UrlSafeText
    detail: str = Field(max_length=1000)
    signature: UrlSafeText = ""
    """From a DISMISS."""


class Ping(FrameBody):
    """A client's heartbeat."""


class Pong(FrameBody):
    """The relay's answer to a runner's heartbeat."""


class Sub(FrameBody):
    """A server subscribes to its network's presence."""

    network: UrlSafeText


class Unsub(FrameBody):
    """A server ends its subscription."""


class Snap(FrameBody):
    """The full presence of a network, in answer to `Sub`."""

    incarnation: UrlSafeText
    number: int
    hosts: dict[str, HostEntry]
    """Those that are online, by `network/host`."""


class Presence(FrameBody):
    """The changes in presence since the previous frame."""

    incarnation: UrlSafeText
    number: int
    hosts: dict[str, HostEntry | None]
    """None: offline."""


class Announce(FrameBody):
    """A runner's entry has changed."""

    entry: HostEntry


class Roster(FrameBody):
    """Who may connect: public keys by name. A runner that is not listed is revoked."""

    version: int
    members: dict[HostName, UrlSafeText]
    invites: dict[HostName, UrlSafeText]
    pools: dict[HostName, UrlSafeText] = Field(default={}, exclude=True)
    """The pools' invites. Only servers need this field and the next, so they are not sent."""
    revoked: frozenset[str] = Field(default=frozenset(), exclude=True)
    """Runners that may not use their pool's invite again."""


class Enrol(FrameBody):
    """The relay asks the servers about a runner that is not in the roster."""

    name: HostName
    key: UrlSafeText
    voucher: UrlSafeText
    connection: ConnectionId


class Dismiss(FrameBody):
    """A server's signed statement that a runner is not a member."""

    connection: ConnectionId
    signature: UrlSafeText


class Peer(FrameBody):
    """Tells a runner of a server's connection."""

    connection: ConnectionId


class Gone(FrameBody):
    """A peer's connection has ended. From a server, it asks the relay to end one."""

    connection: ConnectionId


class Counters(FrameBody):
    """The relay's statistics."""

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
    """A payload that the relay forwards between a server and a runner."""

    connection: int
    """To the relay: whom it is for. From the relay: who sent it."""
    payload: bytes


Frame = FrameBody | Data

# A number is never reused.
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
