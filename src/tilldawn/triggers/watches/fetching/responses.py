"""Reading what a server sends, within a limit of size."""

import zlib
from contextlib import suppress

import aiohttp
from yarl import URL

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing.content import ResponseBody
from tilldawn.triggers.watches.records import FetchedPage, Validators

MAX_BODY = 10 << 20
_PACKED = ("gzip", "x-gzip", "deflate")
_UNASKED = ("br", "zstd", "compress")


async def read_answer(url: URL, response: aiohttp.ClientResponse) -> FetchedPage:
    data = await _body(response)
    headers = response.headers
    modified = _plain(headers.get("Last-Modified"))
    # A page can change again within the second that it was served in, and keep its date.
    trusted = None if modified == headers.get("Date") else modified
    validators = Validators(str(url), _plain(headers.get("ETag")), trusted)
    return FetchedPage(ResponseBody(data, headers.get("Content-Type"), validators.url), validators)


async def _body(response: aiohttp.ClientResponse) -> bytes:
    packing = response.headers.get("Content-Encoding", "").lower()
    if packing in _UNASKED:
        raise PollFailure(
            Reason.NETWORK, f"The answer is compressed with {packing}, which was not asked for."
        )
    parts, size = [], 0
    while size <= MAX_BODY and (part := await response.content.readany()):
        parts.append(part)
        size += len(part)
    data = b"".join(parts)
    if size <= MAX_BODY and packing in _PACKED:
        data = _inflated(data)
    if len(data) > MAX_BODY:
        raise PollFailure(Reason.TOO_LARGE, f"The answer is larger than {MAX_BODY >> 20} MiB.")
    return data


def _inflated(data: bytes) -> bytes:
    """Up to one byte past the limit. aiohttp would take a stream that was cut short for the whole."""
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with suppress(zlib.error):
        plain = stream.decompress(data, MAX_BODY + 1)
        if len(plain) > MAX_BODY or (stream.eof and not stream.unused_data):
            return plain
    raise PollFailure(Reason.NETWORK, "The compressed answer is damaged, or was cut short.")


def _plain(value: str | None) -> str | None:
    """A header's value, if it is fit to be stored and sent back."""
    return value if value and len(value) <= 1000 and value.isascii() and value.isprintable() else None
