"""What travels between a relay and its clients: a version byte, a kind byte and a body."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints, ValidationError

from tilldawn.fields import Model, Name, Shape

VERSION = 1
SMALL_FRAME = 128 << 10
"""The limit on what a runner, or a client that has not proved who it is, may send."""
LARGE_FRAME = 32 << 20
"""The limit on frames that list a whole network."""
PATH_WINDOW = 1 << 20
"""How far one end of a path may be ahead of what the other has received."""
POLICY_VIOLATION, RESTARTING = 1008, 1012

# No space, slash or @, so that a name is safe in `network/host`, in a git ref and as an actor.
HostName = Annotated[
    str,
    Shape(
        r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$",
        "use up to 63 ASCII letters and digits, and after the first also _ . -",
    ),
]
Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{0,200}$")]
"""Keys, signatures and tokens, in URL-safe base64."""
Port = Annotated[int, Field(ge=1, le=65535)]
ConnectionId = Annotated[int, Field(ge=0, lt=2**64)]


class BadFrame(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Body(Model):
    """A later release may add fields without a new version."""

    model_config = ConfigDict(extra="ignore")


class Entry(Body):
    """What a runner says of itself."""

    labels: list[Name] = Field(default=[], max_length=100)
    slots: int = Field(default=0, ge=0, le=1000)
    ports: list[Port] = Field(default=[], max_length=1000)


class Challenge(Body):
    nonce: Word


class Hello(Body):
    role: Literal["runner", "server"]
    key: Word
    signature: Word
    relay: list[Annotated[str, StringConstraints(pattern=r"^\S+$")]] = Field(default=[], max_length=2)
    """Whom the client has dialled. It is signed, so that one relay cannot pass a hello on to another."""
    network: Word = ""
    name: HostName = "server"
    voucher: Word = ""
    token: Word = ""
    entry: Entry = Entry()


class Welcome(Body):
    heartbeat: float = Field(gt=0)


class Refused(Body):
    code: Word
    detail: str = Field(max_length=1000)
    signature: Word = ""
    """From a DISMISS."""


class Ping(Body):
    pass


class Pong(Body):
    pass


class Sub(Body):
    network: Word


class Unsub(Body):
    pass


class Snap(Body):
    incarnation: Word
    number: int
    hosts: dict[str, Entry]
    """Those that are online, by `network/host`."""


class Presence(Body):
    incarnation: Word
    number: int
    hosts: dict[str, Entry | None]
    """None: offline."""


class Announce(Body):
    entry: Entry


class Roster(Body):
    """Who may connect: public keys by name. Whoever is not named is revoked."""

    version: int
    members: dict[HostName, Word]
    invites: dict[HostName, Word]


class Enrol(Body):
    name: HostName
    key: Word
    voucher: Word
    connection: ConnectionId


class Dismiss(Body):
    """The network's word that it does not want a runner."""

    connection: ConnectionId
    signature: Word


class Peer(Body):
    connection: ConnectionId


class Gone(Body):
    connection: ConnectionId


class Counters(Body):
    subs: int = 0
    snaps: int = 0
    pushed: int = 0
    rejected: int = 0
    status_hits: int = 0
    reasons: dict[str, int] = {}
    """`rejected`, by reason."""


class Status(Body):
    """The answer at /status."""

    hosts: dict[str, Entry]
    counters: Counters


@dataclass(frozen=True, slots=True)
class Data:
    connection: int
    """To the relay: whom it is for. From the relay: who sent it."""
    payload: bytes


Frame = Body | Data

# A number is never given to another kind.
KINDS: dict[int, type[Body]] = {
    1: Challenge,
    2: Hello,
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
