"""Meters add up the model requests in an agent program's events while it runs."""

import math
from typing import Any

from tilldawn.usage.prices import Request, cost_usd

Json = dict[str, Any]
MAX_TOKENS = 10**12


def token_count(usage: Json, key: str) -> int:
    """Raises `TypeError` for a value that cannot be a count."""
    value = usage.get(key) or 0
    if type(value) is not int or not 0 <= value <= MAX_TOKENS:
        raise TypeError(f"{key} is not a token count")
    return value


class Meter:
    """The running total of one process. This base class counts nothing."""

    def __init__(self) -> None:
        self.tokens = 0
        self._requests: dict[str, Request] = {}
        self._costs: dict[str, float | None] = {}

    def feed(self, event: Json) -> None:
        """Raises `LookupError`, `TypeError` or `AttributeError` for an event of an unexpected shape."""

    @property
    def cost_usd(self) -> float | None:
        """An estimate for the requests whose model has a price; None if there are none."""
        for key in self._requests.keys() - self._costs.keys():
            self._costs[key] = cost_usd(self._requests[key])
        known = [cost for cost in self._costs.values() if cost is not None]
        return round(sum(known), 10) if known else None

    def _record(self, key: str, request: Request) -> None:
        """Programs report a request several times as it grows."""
        earlier = self._requests[key].tokens if key in self._requests else 0
        if request.tokens > earlier:
            self._requests[key] = request
            self._costs.pop(key, None)
            self.tokens += request.tokens - earlier


class ClaudeMeter(Meter):
    """Input tokens come with each `assistant` event, and output tokens only with a `message_delta`."""

    def feed(self, event: Json) -> None:
        if event["type"] == "assistant":
            message, usage = event["message"], event["message"]["usage"]
            read = token_count(usage, "cache_read_input_tokens")
            written = token_count(usage, "cache_creation_input_tokens")
            given, output = token_count(usage, "input_tokens"), token_count(usage, "output_tokens")
            request = Request(str(message["model"]), given + read + written, output, read, written)
            self._record(message["id"], request)
        elif event["type"] == "stream_event" and event["event"]["type"] == "message_delta":
            key, output = event["api_message_id"], token_count(event["event"]["usage"], "output_tokens")
            self._record(key, self._requests[key]._replace(output=output))


class CodexMeter(Meter):
    """Reads the records that the supervisor copies from the session file."""

    def feed(self, event: Json) -> None:
        if event["type"] == "token_usage_record":
            usage = event["usage"]
            keys = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
            counts = (token_count(usage, key) for key in keys)
            self._record(event["response_id"], Request(str(event["model"]), *counts))


class AcpMeter(Meter):
    """Reads the events of `acp_bridge`. A cost that the program reports replaces the estimate."""

    reported_usd = 0.0

    def feed(self, event: Json) -> None:
        if event["type"] == "usage":
            counts = (token_count(event, key) for key in Request._fields[1:])
            self._record(event["id"], Request(str(event["model"]), *counts))
        elif event["type"] == "cost" and 0 <= event["usd"] < math.inf:
            self.reported_usd = max(self.reported_usd, round(event["usd"], 10))

    @property
    def cost_usd(self) -> float | None:
        return self.reported_usd or super().cost_usd


METERS: dict[str, type[Meter]] = {"claude": ClaudeMeter, "codex": CodexMeter, "acp": AcpMeter}
