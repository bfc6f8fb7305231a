"""Enforces an agent's allowance in the supervisor, so that it also holds while no server is up."""

import json
import re
import time
from contextlib import suppress
from typing import Any

from tilldawn.usage.codex_sessions import SessionFiles
from tilldawn.usage.meters import METERS, Json

POLL_EVERY = 0.1
# Claude Code streams every few characters as an event. Only the one with the output tokens is logged.
_PARTIAL = re.compile(rb'^\w+ \{"type":"stream_event","event":\{"type":"(?!message_delta).*\n', re.MULTILINE)
_RELEVANT = re.compile(rb'^\w+ (\{.*"(?:usage|cost|thread\.started)".*)$', re.MULTILINE)


class AllowanceMonitor:
    """Meters one agent process from its output."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._channel, self._folder = spec["channel"], spec["session_folder"]
        self._meter = METERS[self._channel]()
        self._began = time.time()
        self._files: SessionFiles | None = None
        self.allowance: dict[str, float | None] = spec["allowance"]

    @property
    def poll_every(self) -> float | None:
        return POLL_EVERY if self._files else None

    @property
    def is_used_up(self) -> bool:
        tokens, usd = self.allowance.get("tokens"), self.allowance.get("usd")
        if not (self._meter.tokens or self._meter.cost_usd):
            return False
        return (tokens is not None and self._meter.tokens >= tokens) or (
            usd is not None and (self._meter.cost_usd or 0) >= usd
        )

    def feed(self, lines: bytes) -> bytes:
        """Takes log lines, and returns those worth keeping."""
        lines = _PARTIAL.sub(b"", lines)
        for text in _RELEVANT.findall(lines):
            with suppress(ValueError, RecursionError):
                self._count(json.loads(text))
        return lines

    def poll(self) -> bytes:
        """Log lines for the usage that the program reports only in its own files."""
        records = list(self._files.read()) if self._files else []
        for record in records:
            self._count(record)
        return "".join(f"{self._channel} {json.dumps(record)}\n" for record in records).encode()

    def _count(self, event: Json) -> None:
        with suppress(LookupError, TypeError, AttributeError):
            if event["type"] == "thread.started" and self._folder:
                self._files = SessionFiles(self._folder, event["thread_id"], self._began)
            self._meter.feed(event)
