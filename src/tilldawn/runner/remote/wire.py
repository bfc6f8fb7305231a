"""The messages and stream arguments that only remote runners use. docs/protocol.md lists them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, TypeAdapter

from tilldawn.core.errors import Conflict, TooLarge
from tilldawn.core.fields import COMMIT, MAX_ID, MAX_LIST, Id, Line, Model, Name, storable
from tilldawn.protocol.messages import ToRunner, ToServer
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.workspace.cleanup import FinishedFolder
from tilldawn.workspaces.snapshot import Snapshot

MAX_BODY = 128 << 20

Commit = Annotated[str, StringConstraints(pattern=f"^({COMMIT.pattern})$")]
LfsOid = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
Offset = Annotated[int, Field(ge=0, le=MAX_ID)]


class Envelope(Model):
    """The fields that every release can read of a message."""

    model_config = ConfigDict(extra="ignore")

    kind: str
    version: int = Field(default=1, ge=1, le=1000)


class Greet(Model):
    """Asks for a hello. It is the same in every release."""

    kind: Literal["greet"] = "greet"


class Followed(Model):
    """Where a workspace is on the runner."""

    path: Line
    git_dir: Line


class Follow(Model):
    """The workspaces on this runner, by their ids."""

    kind: Literal["follow"] = "follow"
    workspaces: dict[int, Followed]


class View(Model):
    """Someone is looking at these workspaces, so their snapshots should stay current."""

    kind: Literal["view"] = "view"
    workspaces: list[int]


class SnapshotUpdate(Model):
    """A workspace's new snapshot, from its runner."""

    kind: Literal["seen"] = "seen"
    workspace: Id
    snapshot: Snapshot


FOR_RUNNER: TypeAdapter[ToRunner | Greet | Follow | View] = TypeAdapter(
    Annotated[ToRunner | Greet | Follow | View, Field(discriminator="kind")]
)
FOR_SERVER: TypeAdapter[ToServer | SnapshotUpdate] = TypeAdapter(
    Annotated[ToServer | SnapshotUpdate, Field(discriminator="kind")]
)


class JobRef(Model):
    """The argument of a stream that concerns one job."""

    run: Id


class LogChunk(JobRef):
    """The offsets of the part of a log that a `log` stream carries."""

    since: Offset
    until: Offset


class RepositoryRef(JobRef):
    """Names a job's repository, or one of its submodules by its position in the manifest."""

    submodule: Offset | None = None


class MirrorRef(Model):
    """Names a runner's mirror by the repository's path on the server."""

    repo: str


class BundleRequest(RepositoryRef):
    """Asks for a job's commits, apart from those that the runner has."""

    had: list[Commit] = Field(max_length=500)


class CommitUpload(JobRef):
    """The commit whose bundle a `commits` stream carries."""

    head: Commit


class SaveRequest(Model):
    """Asks a runner to save a folder's work, apart from the commits that the server has."""

    spent: FinishedFolder
    had: list[Commit]


class DiskReport(Model):
    """Says so if the runner's disk is nearly full."""

    shortage: Annotated[str, StringConstraints(max_length=2000), AfterValidator(storable)] | None


class FolderNames(Model):
    """Some of the cards' folders that a runner has."""

    folders: list[Name] = Field(max_length=MAX_LIST)


class Leftovers(Model):
    """The folders that a runner may remove by itself."""

    folders: list[FinishedFolder]


class ToolCall(Model):
    """The tool that an agent calls, with its run's token."""

    tool: Annotated[str, StringConstraints(pattern=r"^[a-z_]{1,40}$")]
    token: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,200}$")]


class PrivateFile(Model):
    """An ignored file that `.worktreeinclude` lists."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    data: bytes
    mode: int


class RepositorySettings(Model):
    """What a mirror needs of a repository's git folder."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    git_files: dict[str, bytes]
    filters: list[str]
    """The filters that are configured on the server, whether or not a file uses them."""


class SubmoduleEntry(RepositorySettings):
    """A submodule that is checked out on the server, and the commits of it that a job needs."""

    path: str
    commits: list[Commit]


class Manifest(RepositorySettings):
    """What a repository holds besides its commits."""

    tip: Commit
    """The tip of the card's branch, or of its base if it has no branch yet."""
    base: Commit
    """The current tip of the base."""
    parents: list[Commit]
    """The tips of the job's parents, in their order."""
    identity: dict[str, str]
    private: dict[str, PrivateFile]
    submodules: list[SubmoduleEntry]


def send(channel: Channel, message: Model) -> None:
    channel.send(message.model_dump_json().encode())


@contextmanager
def reported_as(code: str, *errors: type[Exception]) -> Iterator[None]:
    """Passes these errors on to the peer that opened the stream, with their text."""
    try:
        yield
    except errors as error:
        raise Conflict(code, str(error)) from None


async def read_all(stream: Stream, limit: int = MAX_BODY) -> bytes:
    data = bytearray()
    async for chunk in stream:
        data += chunk
        require_size(len(data), limit)
    return bytes(data)


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge("too_large", f"More than the limit of {limit >> 20:,} MiB was sent.")
