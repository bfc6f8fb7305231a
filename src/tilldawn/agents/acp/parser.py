"""Reads the events of `acp_bridge`, and says how a turn ended."""

from dataclasses import replace

from tilldawn.agents.adapter import AgentExit, Json, OutputParser, text_of
from tilldawn.agents.errors import ErrorRule, first_match
from tilldawn.agents.reset_times import reset_time
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.usage.meters import AcpMeter

LIMIT = (
    r"usage.limit|quota|exhausted your|daily limit|(hour|weekly|monthly|spend|spending) (limit|cap)"
    r"|premium requests|out of (extra )?usage|hit your .{0,20}limit"
)
_RATE_LIMIT = r"(?<![\w-])429(?![\w-])|rate.?limit|too many requests|resource.exhausted"
# The first match decides. The protocol has a code only for "authentication required", so the rest is text.
ERRORS = (
    ErrorRule("stage", r"^model's key$", Outcome.FATAL),  # or one card's typo would hold all others
    ErrorRule("code", r"^(-32000|40[123])$", Outcome.DENIED),
    ErrorRule(
        "error", r"insufficient.(quota|balance|credits)|credit balance|payment required", Outcome.DENIED
    ),
    ErrorRule("error", LIMIT, Outcome.LIMIT),
    ErrorRule(
        "error",
        r"prompt is too long|context.(length|window)|token count.{0,30}exceeds|tool_use.* ids|tool_result"
        r"|thinking.? blocks?|function (call|response) (turn|parts)",
        Outcome.ERROR,
        rejects_session=True,
    ),
    ErrorRule("waited_for", _RATE_LIMIT, Outcome.LIMIT),
    ErrorRule(
        "error",
        r"(?<![\w-])40[123](?![\w-])|authenticat|unauthori[sz]ed|forbidden|permission.(denied|error)|api.?key|invalid.grant"
        r"|\b(log|sign)(ged)?.?in\b|token.{0,20}(expired|invalid|refresh)|discontinued|Blocked by tilldawn",
        Outcome.DENIED,
    ),
    ErrorRule("stage", r"^load$", Outcome.ERROR, rejects_session=True),
    ErrorRule("stage", r"^model$", Outcome.FATAL),
    ErrorRule(
        "error",
        r"model.{0,80}(not.?found|does not exist|not (supported|available))|entity was not found",
        Outcome.FATAL,
    ),
    ErrorRule(
        "error",
        rf"{_RATE_LIMIT}|\b5\d\d\b|overloaded|unavailable|high demand|capacity|timed? ?out|fetch failed"
        r"|connect|socket|ECONN|network|server.error",
        Outcome.TRANSIENT,
    ),
    ErrorRule("code", r"^(429|50[234]|529)$", Outcome.TRANSIENT),
    ErrorRule("stage", r"^start$", Outcome.DENIED),
)
_UNFINISHED = {
    "max_tokens": "The model's answer was cut off at its token limit.",
    "refusal": "The model refused to go on.",
    "cancelled": "The program cancelled its turn.",
}


class AcpParser(OutputParser):
    """Reads the output of one bridge."""

    meter: AcpMeter

    def __init__(self) -> None:
        super().__init__(AcpMeter())
        self.tool_calls = 0
        self._result: Json = {}
        self._retry: str | None = None

    def on_event(self, event: Json) -> None:
        match event["type"]:
            case "session":
                self.session = text_of(event["id"])
            case "message":
                self.summary, self._retry = text_of(event["text"]), None
            case "output":
                self.tool_calls, self._retry = (self.tool_calls or 0) + 1, None
            case "retry":
                self._retry = text_of(event["text"])
            case "result":
                self._result, self.concluded = event, True
                self.was_waiting = event["stop"] == "cancelled" and "error" in event

    def usage(self, earlier: Usage) -> Usage:
        usage = super().usage(earlier)
        return usage.model_copy(update={"is_estimate": False}) if self.meter.reported_usd else usage

    def last_output(self) -> str | None:
        return self._retry or super().last_output()

    def classify(self, exit_code: int, now: float) -> AgentExit:
        result = self._result
        if not result:
            # If it opened no session, its installation may be at fault. Other cards will show that.
            return replace(super().classify(exit_code or 1, now), is_unknown_api_error=self.session is None)
        if "error" not in result:
            if why := _UNFINISHED.get(result["stop"]):
                return AgentExit(Outcome.ERROR, why, rejects_session=result["stop"] == "refusal")
            return AgentExit(Outcome.FINISHED)
        text = text_of(result["error"])
        if rule := first_match(ERRORS, result | {"waited_for": result.get("has_waited") and text}):
            resets_at = reset_time(text, now) if rule.outcome is Outcome.LIMIT else None
            return AgentExit(rule.outcome, text, resets_at, rejects_session=rule.rejects_session)
        if self.was_waiting or result.get("has_waited"):
            return AgentExit(Outcome.TRANSIENT, text)  # the program itself thought it worth retrying
        return AgentExit(Outcome.ERROR, text, is_unknown_api_error=True)
