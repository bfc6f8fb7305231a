"""Undoes the content encodings that browsers understand, up to a size limit.

The decoders in aiohttp and urllib3 accept a truncated stream as complete, and a part must never be compared.
"""

import gzip
import sys
import zlib
from collections.abc import Callable
from io import BytesIO

import brotli

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing.content import GZIP_MAGIC

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_ENCODINGS = 5


def decode(data: bytes, header: str, limit: int) -> bytes:
    """Stops soon after `limit` bytes. A name that is no encoding, such as `utf-8`, is ignored."""
    names = [name for name in map(str.strip, header.lower().split(",")) if name in _DECODERS]
    if len(names) > MAX_ENCODINGS:
        raise PollFailure(Reason.NETWORK, f"The answer is compressed more than {MAX_ENCODINGS} times over.")
    try:
        for name in reversed(names):
            if len(data) <= limit:
                data = _DECODERS[name](data, limit + 1)
    except (zlib.error, gzip.BadGzipFile, brotli.error, zstd.ZstdError, EOFError):
        raise PollFailure(Reason.NETWORK, "The compressed answer is damaged, or was cut short.") from None
    return data


def _inflate(data: bytes, size: int) -> bytes:
    """Servers mix up gzip, deflate and deflate without a header, so the first bytes decide."""
    has_header = data.startswith(GZIP_MAGIC) or (int.from_bytes(data[:2]) % 31 == 0 and data[:1] in _ZLIB)
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS)
    plain = stream.decompress(data, size)
    if len(plain) < size and not stream.eof:
        raise EOFError
    has_more_members = stream.unused_data.startswith(GZIP_MAGIC)
    return gzip.GzipFile(fileobj=BytesIO(data)).read(size) if has_more_members else plain


def _brotli(data: bytes, size: int) -> bytes:
    stream = brotli.Decompressor()
    plain: bytes = stream.process(data, output_buffer_limit=size)
    if len(plain) < size and not stream.is_finished():
        raise EOFError
    return plain


def _zstd(data: bytes, size: int) -> bytes:
    return zstd.ZstdFile(BytesIO(data)).read(size)


_ZLIB = bytes(range(0x08, 0x80, 0x10))
"""The possible first bytes of a zlib header (RFC 1950)."""
_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    **dict.fromkeys(("gzip", "x-gzip", "deflate"), _inflate),
    "br": _brotli,
    "zstd": _zstd,
}
