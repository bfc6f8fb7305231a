"""Reads and decompresses an HTTP response, up to a size limit."""

import asyncio

import aiohttp
from yarl import URL

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.fetching.content_encoding import decode
from tilldawn.triggers.watches.parsing.content import MAX_BODY, ResponseBody
from tilldawn.triggers.watches.records import FetchedPage, Validators


async def read_page(url: URL, response: aiohttp.ClientResponse) -> FetchedPage:
    data = await _body(response)
    headers = response.headers
    modified = _safe_header(headers.get("Last-Modified"))
    # A page can change again within the second that it was served in, and keep its date.
    trusted = None if modified == headers.get("Date") else modified
    validators = Validators(str(url), _safe_header(headers.get("ETag")), trusted)
    return FetchedPage(ResponseBody(data, headers.get("Content-Type"), validators.url), validators)


async def _body(response: aiohttp.ClientResponse) -> bytes:
    parts, size = [], 0
    while size <= MAX_BODY and (part := await response.content.readany()):
        parts.append(part)
        size += len(part)
    data = b"".join(parts)
    if encodings := ",".join(response.headers.getall("Content-Encoding", [])):
        data = await asyncio.to_thread(decode, data, encodings, MAX_BODY)
    if len(data) > MAX_BODY:
        raise PollFailure(Reason.TOO_LARGE, f"The answer is larger than {MAX_BODY >> 20} MiB.")
    return data


def _safe_header(value: str | None) -> str | None:
    """A header's value, if it is safe to be stored and sent back."""
    return value if value and len(value) <= 1000 and value.isascii() and value.isprintable() else None
