"""Follows Codex's session files. Its output gives usage only when a whole turn has succeeded."""

import glob
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from tilldawn.usage.meters import Json

SEARCH_EVERY = 1.0
_RECORD = "token_usage_record"


class SessionFiles:
    """The usage records that a thread and its sub-agents write from `since` on."""

    def __init__(self, folder: str, thread: str, since: float) -> None:
        self._folder, self._thread, self._since = glob.escape(folder), thread, since
        self._offsets: dict[str, int] = {}
        self._own: list[str] = []
        self._searched_at = 0.0

    def read(self) -> Iterator[Json]:
        """The records that are new since the last call."""
        self._search()
        for path in self._offsets:
            with suppress(OSError), open(path, "rb") as file:
                file.seek(self._offsets[path])
                while (line := file.readline()).endswith(b"\n"):
                    self._offsets[path] += len(line)
                    if _RECORD.encode() in line[:200] and (record := self._parse(line)):
                        yield record

    def _search(self) -> None:
        if self._own and time.monotonic() - self._searched_at < SEARCH_EVERY:
            return
        self._searched_at = time.monotonic()
        # A resumed thread's file is under the day on which it began; a sub-agent's is under today.
        self._own = self._own or glob.glob(f"{self._folder}/*/*/*/*{glob.escape(self._thread)}.jsonl")
        for path in (*self._own, *glob.glob(f"{self._folder}/{time.strftime('%Y/%m/%d')}/*.jsonl")):
            with suppress(OSError):
                if path in self._own or os.stat(path).st_mtime >= self._since:
                    self._offsets.setdefault(path, 0)

    def _parse(self, line: bytes) -> Json | None:
        with suppress(ValueError, LookupError, TypeError):
            entry = json.loads(line)
            record, at = entry["payload"], datetime.fromisoformat(entry["timestamp"]).timestamp()
            if at >= self._since and self._thread in (record["thread_id"], record["session_id"]):
                return {"type": _RECORD} | {key: record[key] for key in ("response_id", "model", "usage")}
        return None
