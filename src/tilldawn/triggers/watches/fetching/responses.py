"""Reads and decompresses an HTTP response, up to a size limit."""

import zlib
from contextlib import suppress

import aiohttp
from yarl import URL

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing.content import ResponseBody
from tilldawn.triggers.watches.records import FetchedPage, Validators

MAX_BODY = 10 << 20
_SUPPORTED_ENCODINGS = ("gzip", "x-gzip", "deflate")
_UNSUPPORTED_ENCODINGS = ("br", "zstd", "compress")


async def read_page(url: URL, response: aiohttp.ClientResponse) -> FetchedPage:
    data = await _body(response)
    headers = response.headers
    modified = _safe_header(headers.get("Last-Modified"))
    # A page can change again within the second that it was served in, and keep its date.
    trusted = None if modified == headers.get("Date") else modified
    validators = Validators(str(url), _safe_header(headers.get("ETag")), trusted)
    return FetchedPage(ResponseBody(data, headers.get("Content-Type"), validators.url), validators)


async def _body(response: aiohttp.ClientResponse) -> bytes:
    encoding = response.headers.get("Content-Encoding", "").lower()
    if encoding in _UNSUPPORTED_ENCODINGS:
        raise PollFailure(
            Reason.NETWORK, f"The answer is compressed with {encoding}, which was not asked for."
        )
    parts, size = [], 0
    while size <= MAX_BODY and (part := await response.content.readany()):
        parts.append(part)
        size += len(part)
    data = b"".join(parts)
    if size <= MAX_BODY and encoding in _SUPPORTED_ENCODINGS:
        data = _decompress(data)
    if len(data) > MAX_BODY:
        raise PollFailure(Reason.TOO_LARGE, f"The answer is larger than {MAX_BODY >> 20} MiB.")
    return data


def _decompress(data: bytes) -> bytes:
    """Up to one byte past the limit. aiohttp would accept a truncated stream as complete."""
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with suppress(zlib.error):
        plain = stream.decompress(data, MAX_BODY + 1)
        if len(plain) > MAX_BODY or (stream.eof and not stream.unused_data):
            return plain
    raise PollFailure(Reason.NETWORK, "The compressed answer is damaged, or was cut short.")


def _safe_header(value: str | None) -> str | None:
    """A header's value, if it is safe to be stored and sent back."""
    return value if value and len(value) <= 1000 and value.isascii() and value.isprintable() else None
