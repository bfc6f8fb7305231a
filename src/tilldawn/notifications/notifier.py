"""Hands one message to Apprise, in a process of its own.

Apprise takes 40 MB once its services are loaded, and a service can hang; neither should stay in the server.
The URL is a secret, so it travels on standard input, and its parts are taken out of any error.
"""

import asyncio
import json
import re
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from urllib.parse import unquote

from tilldawn.core import subprocesses

TIMEOUT = 30.0
MIN_SECRET = 4


@dataclass(frozen=True)
class Message:
    """One notification, in the form that Apprise takes."""

    title: str
    body: str
    tone: str
    """One of Apprise's: `info`, `success` or `warning`."""


def channel_name(number: int, url: str) -> str:
    scheme = re.match(r"(\w+)://", url)
    return f"channel {number} ({scheme[1] if scheme else 'no scheme'})"


async def deliver(url: str, message: Message | None) -> str | None:
    """Returns the error, if any. Without a message, it only validates the URL."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *subprocesses.command(__name__), stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL
    )
    try:
        async with asyncio.timeout(TIMEOUT):
            output, _ = await process.communicate(json.dumps([url, message and asdict(message)]).encode())
    except TimeoutError:
        return f"no answer within {TIMEOUT:g} s"
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode == 0:
        return None
    return _redact(url, output.decode(errors="replace").strip())[:500] or "Apprise gave no reason"


def _redact(url: str, text: str) -> str:
    parts = re.split(r"[/:@?&=#]", url.partition("://")[2] or url)
    for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        text = text.replace(part, "***") if len(part) >= MIN_SECRET else text
    return text


def _main() -> int:
    from apprise import Apprise, NotifyFormat, OverflowMode

    url, message = json.load(sys.stdin)
    if (service := Apprise.instantiate(url)) is None:
        print("Apprise does not understand the URL")
        return 1
    if message is None:
        return 0
    # A service refuses a message that is too long for it, and every later one would wait behind that.
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.SPLIT
    result = Apprise(service).notify(message["body"], message["title"], message["tone"], NotifyFormat.TEXT)
    print(*(entry.message for entry in result.logs() if entry.level in ("WARNING", "ERROR")))
    return 0 if result else 1


if __name__ == "__main__":
    sys.exit(_main())
