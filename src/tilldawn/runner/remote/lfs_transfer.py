"""Moves Git LFS objects over a stream. On either side, the receiver asks for those that it lacks."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import AsyncIterator, Sequence

from pydantic import TypeAdapter, ValidationError

from tilldawn.core.errors import Invalid
from tilldawn.git.lfs import LfsStore, Pointer
from tilldawn.relay.channel.stream import CHUNK, Stream
from tilldawn.runner.remote import wire

MAX_OBJECT = 16 << 30
_OIDS = TypeAdapter(list[wire.LfsOid])


async def read_request(stream: Stream) -> list[str]:
    try:
        return _OIDS.validate_json(await wire.read_all(stream))
    except ValidationError:
        raise Invalid("bad_lfs_request", "The request is not a list of SHA-256 hashes.") from None


async def send(stream: Stream, store: LfsStore, oids: Sequence[str]) -> None:
    """Each object follows its size in 8 bytes, which is 0 for one that the store lacks."""
    for path in map(store.path, oids):
        if not path.is_file():
            await stream.write(bytes(8))
            continue
        with path.open("rb") as file:
            await stream.write(os.fstat(file.fileno()).st_size.to_bytes(8))
            while chunk := file.read(CHUNK):
                await stream.write(chunk)


async def receive(stream: Stream, store: LfsStore, wanted: Sequence[Pointer]) -> None:
    """Stores those of `wanted` that the other side has. Fails at one that does not match its pointer."""
    await stream.write(_OIDS.dump_json([pointer.oid for pointer in wanted]))
    stream.end()
    reader = _SizedReader(stream)
    for pointer in wanted:
        if size := int.from_bytes(b"".join([piece async for piece in reader.read(8)])):
            wire.require_size(size, MAX_OBJECT)
            if size != pointer.size or not await _store(store, pointer, reader.read(size)):
                raise Invalid(
                    "lfs_corrupt",
                    f"The Git LFS object {pointer.oid} does not match its pointer. "
                    "Run `git lfs fsck` in the repository that sent it.",
                )


async def _store(store: LfsStore, pointer: Pointer, content: AsyncIterator[bytes]) -> bool:
    """False, with nothing stored, if the content has another hash."""
    draft, digest = store.folder / "tmp" / f"tilldawn-{secrets.token_hex(8)}", hashlib.sha256()
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            async for piece in content:
                digest.update(piece)
                file.write(piece)
            if digest.hexdigest() != pointer.oid:
                return False
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())
        (target := store.path(pointer.oid)).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(target)
        return True
    finally:
        draft.unlink(missing_ok=True)


class _SizedReader:
    """Reads given numbers of bytes from a stream, whose pieces may end anywhere."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._rest = stream, b""

    async def read(self, size: int) -> AsyncIterator[bytes]:
        while size:
            if not (data := self._rest or await self._stream.read()):
                raise Invalid("lfs_incomplete", "The transfer of Git LFS objects ended early.")
            piece, self._rest = data[:size], data[size:]
            size -= len(piece)
            yield piece
