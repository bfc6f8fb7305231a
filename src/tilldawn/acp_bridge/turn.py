"""Turns the protocol's updates into the bridge's events. It has no I/O and no clock of its own."""

import json
import re
from collections.abc import Callable
from typing import Any

from tilldawn.acp_bridge.records import RequestRecord
from tilldawn.acp_bridge.spec import BridgeSpec
from tilldawn.usage.meters import token_count
from tilldawn.usage.prices import Request

Json = dict[str, Any]
LIMIT_WAIT = 3.0
"""Seconds of silence after a usage limit, which shows that it was no side request's."""
RETRY_WAIT = 120.0
"""The same after any other API error."""
MAX_TEXT = 100_000


class Turn:
    """One prompt, from its start to its result."""

    def __init__(self, spec: BridgeSpec, emit: Callable[[Json], None], clock: Callable[[], float]) -> None:
        self._spec, self._emit, self._clock = spec, emit, clock
        self.model = spec.model or ""
        self._said, self._last_chunk, self._progressed_at = "", "", float("-inf")
        self._tools: dict[str, Json] = {}
        self._requests: dict[str, RequestRecord] = {}
        self._total = Request("", 0, 0)
        self._error: str | None = None
        """An API error after which nothing has worked."""
        self._error_at = 0.0
        self.was_answered = False
        """The latest record is that of an answer."""

    def on_update(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "agent_message_chunk":
                self._on_text(update["content"].get("text", ""))
            case "agent_thought_chunk" | "plan":
                self._on_progress()
            case "tool_call" | "tool_call_update":
                self.on_tool(update)
            case "usage_update" if not self._spec.records:
                self._on_session_totals(update.get("cumulativeUsage"), update.get("cost"))

    def _on_session_totals(self, usage: Json | None, cost: Json | None) -> None:
        """They include earlier runs, unless the program has lost count of those."""
        if usage:
            total, before = _request(usage), self._spec.counted_tokens
            self._count(total, total.tokens - before if total.tokens >= before else total.tokens)
        if cost and cost["currency"] == "USD":
            amount, earlier = float(cost["amount"]), self._spec.counted_usd
            self._emit({"type": "cost", "usd": amount - earlier if amount >= earlier else amount})

    def _on_text(self, text: str) -> None:
        if self._spec.spoken_notice and re.match(self._spec.spoken_notice, text):
            self.flush()
            self._emit({"type": "retry", "text": text})
        elif text:
            self._said, self._last_chunk = self._said + text, text
            if not self.may_have_failed:
                self._on_progress()
            if len(self._said) > MAX_TEXT:
                self.flush()

    def on_tool(self, update: Json) -> None:
        """A call is announced in pieces, of which the first may have no arguments."""
        self.flush()
        self._last_chunk, self.was_answered = "", False
        call = self._tools.setdefault(update["toolCallId"], {})
        call |= {key: value for key, value in update.items() if value or value == []}
        is_over = call.get("status") in ("completed", "failed")
        if "shown" not in call and (call.get("status") != "pending" or call.get("is_allowed")):
            call["shown"] = True
            self._emit({"type": "tool", "text": _description(call)[:MAX_TEXT]})
        if is_over:
            del self._tools[update["toolCallId"]]
            self._emit({"type": "output", "running": len(self._tools), "text": _output(call)[-MAX_TEXT:]})
        self._on_progress()

    def on_record(self, record: RequestRecord) -> None:
        self.was_answered = record.request is not None
        if record.request is None:
            self.on_api_error(str(record.error))
            return
        self._requests[record.key], self._error, self.model = record, None, record.request.model
        self._emit({"type": "usage", "id": record.key, **record.request._asdict()})
        if record.cost_usd:
            self._emit({"type": "cost", "usd": sum(each.cost_usd for each in self._requests.values())})

    def on_total(self, usage: Json) -> None:
        self._total = _request(usage)

    def on_api_error(self, text: str) -> None:
        self._error_at = self._error_at if self._error else self._clock()
        self._error = text[:MAX_TEXT]
        self._emit({"type": "retry", "text": self._error})

    def _on_progress(self) -> None:
        self._error = None
        if self._clock() - self._progressed_at >= 1:
            self._progressed_at = self._clock()
            self._emit({"type": "progress"})

    def flush(self) -> None:
        """Whole messages only, or the log could not mask a secret that came in two chunks."""
        if self._said.strip():
            self._emit({"type": "message", "text": self._said})
        self._said = ""

    @property
    def stuck_on(self) -> str | None:
        """The API error that the program is silently waiting out, once it has done so for too long."""
        if self._error is None or self._tools:
            return None
        wait = LIMIT_WAIT if self._is_at_limit else RETRY_WAIT
        return self._error if self._clock() - self._error_at >= wait else None

    @property
    def _is_at_limit(self) -> bool:
        return bool(self._error and re.search(self._spec.limit, self._error, re.IGNORECASE))

    @property
    def may_have_failed(self) -> bool:
        """Its last words read like an API error, and no record has confirmed that yet."""
        return bool(self._spec.spoken_error and re.match(self._spec.spoken_error, self._last_chunk))

    @property
    def has_error(self) -> bool:
        return self._error is not None

    def end(self, stop: str, **more: object) -> None:
        """`stop` is the protocol's reason, or "error"."""
        if stop == "end_turn" and self.may_have_failed and not self.was_answered:
            self._said = self._said.removesuffix(self._last_chunk)
            stop, more = "error", {"error": self._error or self._last_chunk}
        self.flush()
        recorded = sum(each.request.tokens for each in self._requests.values() if each.request)
        self._count(self._total, self._total.tokens - recorded)
        # A sub-agent waits out a limit inside a tool call.
        was_waiting = stop == "cancelled" and (self._is_at_limit or (self._error and not self._tools))
        waiting = {"error": self._error} if was_waiting else {}
        self._emit({"type": "result", "stop": stop, **waiting, **more})

    def _count(self, total: Request, tokens: int) -> None:
        """Reports the tokens that are in no record, divided into kinds as the total is."""
        if tokens > 0:
            output, read, written = (count * tokens // total.tokens for count in total[2:])
            request = Request(self.model, tokens - output, output, read, written)
            self._emit({"type": "usage", "id": "turn", **request._asdict()})


def _request(usage: Json) -> Request:
    """Programs differ in whether their input includes cached tokens, but not in their total."""
    keys = ("total", "output", "cachedRead", "cachedWrite")
    total, output, read, written = (token_count(usage, f"{key}Tokens") for key in keys)
    return Request("", total - output, output, read, written)


def _description(call: Json) -> str:
    given, title = call.get("rawInput"), str(call.get("title", ""))
    if title.startswith("{"):  # Qwen Code's title for a call of an MCP tool is only its arguments
        title = call.get("_meta", {}).get("toolName", "tool")
    if isinstance(given, dict) and isinstance(command := given.get("command"), str):
        return command
    return (
        f"{title}: {json.dumps(given)}"
        if given and call.get("kind") == "other" and "{" not in title
        else title
    )


def _output(call: Json) -> str:
    parts = (
        part["content"].get("text", "")
        if part["type"] == "content"
        else f"{part['type']}: {part.get('path', '')}"
        for part in call.get("content", [])
    )
    raw = call.get("rawOutput", "")
    return "\n".join(parts) or (raw if isinstance(raw, str) else json.dumps(raw))
