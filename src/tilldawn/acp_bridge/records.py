"""Follows the programs' own records of their model requests.

The protocol gives usage only when a turn is over, if at all, and says nothing of a request that is retried.
Sandboxed code can write these files, so they are opened with care, and only counts and errors are taken.
"""

import glob
import json
import os
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tilldawn.usage.meters import token_count
from tilldawn.usage.prices import Request

Json = dict[str, Any]
MAX_LINE = 64 << 20


class RequestRecord(NamedTuple):
    """A request that was answered, or one that failed."""

    key: str
    request: Request | None = None
    cost_usd: float = 0
    error: str | None = None


def _gemini(entry: Json) -> RequestRecord:
    prompt, tools, output, thoughts, cached = (
        token_count(entry["tokens"], key) for key in ("input", "tool", "output", "thoughts", "cached")
    )
    return RequestRecord(entry["id"], Request(entry["model"], prompt + tools, output + thoughts, cached))


def _qwen(entry: Json) -> RequestRecord:
    event = entry["systemPayload"]["uiEvent"]
    if event["event.name"] == "qwen-code.api_error":
        return RequestRecord(
            entry["uuid"], error=f"{event['error_message']} (HTTP {event.get('status_code')})"
        )
    counts = (token_count(event, f"{key}_token_count") for key in ("input", "output", "cached_content"))
    return RequestRecord(entry["uuid"], Request(event["model"], *counts))


def _copilot(entry: Json) -> RequestRecord:
    data = entry["data"]
    if entry["type"] == "session.error":
        return RequestRecord(entry["id"], error=f"{data['message']} ({data.get('errorType')})")
    counts = (
        token_count(data["usage"], f"{key}Tokens") for key in ("input", "output", "cacheRead", "cacheWrite")
    )
    return RequestRecord(entry["id"], Request(data["usage"]["model"], *counts))


def _opencode(entry: Json) -> RequestRecord:
    tokens = entry["tokens"]
    read, written = token_count(tokens["cache"], "read"), token_count(tokens["cache"], "write")
    output = token_count(tokens, "output") + token_count(tokens, "reasoning")
    request = Request(entry["modelID"], token_count(tokens, "input") + read + written, output, read, written)
    return RequestRecord(entry["id"], request, max(0.0, float(entry["cost"])))


_FORMATS: dict[str, tuple[tuple[str, ...], Callable[[Json], RequestRecord]]] = {
    "gemini": (("tmp/*/chats/*-{id:.8}.jsonl", "tmp/*/chats/{id}/*.jsonl"), _gemini),
    "qwen": (("projects/*/chats/{id}.jsonl",), _qwen),
    "copilot": (("session-state/{id}/events.jsonl",), _copilot),
    "opencode": (("opencode*.db",), _opencode),
}
_OPENCODE_MESSAGES = """
    SELECT time_updated, json_set(data, '$.id', id) FROM message WHERE time_updated >= ?1
    AND session_id IN (SELECT id FROM session WHERE ?2 IN (id, parent_id))
"""


class RequestRecords:
    """The records of one session and its sub-agents, from the moment at which this is made."""

    def __init__(self, kind: str, folder: str, session: str) -> None:
        self._patterns, self._parse = _FORMATS[kind]
        self._folder, self._session = Path(folder), session
        self._positions: dict[Path, int] = {}
        self._seen: set[RequestRecord] = set()
        self._earlier: set[str] = set()
        self._earlier = {record.key for record in self.read()}

    def read(self) -> Iterator[RequestRecord]:
        """Those that are new, or have grown, since the last call."""
        for pattern in self._patterns:
            for path in self._folder.glob(pattern.format(id=glob.escape(self._session))):
                for text in self._rows(path) if path.suffix == ".db" else self._lines(path):
                    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                        record = self._parse(json.loads(text))
                        is_empty = not (record.error or (record.request and record.request.tokens))
                        if not (is_empty or record.key in self._earlier or record in self._seen):
                            self._seen.add(record)
                            yield record

    def _is_plain_file(self, path: Path) -> bool:
        return path.resolve() == path and stat.S_ISREG(path.lstat().st_mode)

    def _lines(self, path: Path) -> Iterator[bytes]:
        with suppress(OSError):
            if not self._is_plain_file(path):
                return
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                file.seek(self._positions.get(path, 0))
                while (line := file.readline(MAX_LINE) or b"").endswith(b"\n") or len(line) == MAX_LINE:
                    self._positions[path] = file.tell()
                    yield line

    def _rows(self, path: Path) -> Iterator[str]:
        with suppress(OSError, TypeError, sqlite3.Error):
            if not self._is_plain_file(path):
                return
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0.5)) as db:
                db.execute("PRAGMA trusted_schema = OFF")
                db.set_progress_handler(lambda: 1, 10**7)  # a view in place of a table could run for ever
                rows = db.execute(
                    _OPENCODE_MESSAGES, (self._positions.get(path, 0), self._session)
                ).fetchall()
            for updated, text in rows:
                self._positions[path] = max(updated, self._positions.get(path, 0))
                yield text
