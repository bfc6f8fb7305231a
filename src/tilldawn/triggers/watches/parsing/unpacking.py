"""Brings a response into the form that is parsed: unpacked, and in an encoding that extends ASCII."""

import codecs
import gzip
import json
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing.content import GZIP_MAGIC, MAX_BODY, ResponseBody

_XML_DECLARATION = re.compile(r"\A\s*<\?xml\b[^>]*>")
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def unpacked(body: ResponseBody) -> ResponseBody:
    return _as_utf8(_gunzipped(body) if body.data.startswith(GZIP_MAGIC) else body)


def _gunzipped(body: ResponseBody) -> ResponseBody:
    """A gzip file holds the time at which it was packed. One that is too large to unpack stays bytes."""
    try:
        data = gzip.GzipFile(fileobj=BytesIO(body.data)).read(MAX_BODY + 1)
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise PollFailure(Reason.NETWORK, "The gzip file is damaged, or was cut short.") from None
    return body if len(data) > MAX_BODY else replace(body, data=data)


def _as_utf8(body: ResponseBody) -> ResponseBody:
    """Recodes UTF-16 and UTF-32, which are told by a byte-order mark or by the zeros in the first letters."""
    if (encoding := json.detect_encoding(body.data)).startswith("utf-8"):
        return body
    media_type, _, parameters = (body.content_type or "").lower().partition(";")
    with suppress(UnicodeDecodeError):
        text = body.data.decode(encoding)
        is_declared = body.data.startswith(_WIDE_BOMS) or "utf-16" in parameters
        if is_declared or text.lstrip().startswith(("<", "{", "[")):
            data = codecs.BOM_UTF8 + _XML_DECLARATION.sub('<?xml version="1.0"?>', text).encode()
            return ResponseBody(data, media_type, body.url)
    return body
