from datetime import UTC, datetime
from pathlib import Path

import pytest

from tilldawn.agents import ADAPTERS, entries
from tilldawn.protocol.usage import Usage

STREAMS = Path(__file__).with_name("streams")
RECORDED_AT = datetime(2026, 12, 31, 3, 48, tzinfo=UTC).timestamp()


def lines(name):
    for suffix, channel in ((".jsonl", name.partition("-")[0]), (".stderr", "err")):
        if (path := STREAMS / f"{name}{suffix}").exists():
            yield from ((channel, line) for line in path.read_text().splitlines())


def read(name, *more):
    stream = ADAPTERS[name.partition("-")[0]].parser()
    for line in (*lines(name), *more):
        stream.feed(*line)
    return stream


@pytest.mark.parametrize(
    ("name", "exit_code", "outcome", "words"),
    [
        ("claude-success", 0, "finished", None),
        ("claude-recover", 0, "finished", None),
        ("claude-maxturns", 1, "finished", None),
        ("claude-401", 1, "denied", "Invalid API key"),
        ("claude-nokey", 1, "denied", "Not logged in"),
        ("claude-quota", 1, "denied", "Credit balance is too low"),
        ("claude-404", 1, "fatal", "issue with the selected model"),
        ("claude-404-pinned", 1, "fatal", "no-such-model"),
        ("claude-badflag", 1, "fatal", "unknown option '--no-such-flag'"),
        ("claude-limit", 1, "limit", "Usage limit reached"),
        ("claude-limit-oauth", 1, "limit", "5-hour limit"),
        ("claude-429", 1, "transient", "Rate limit reached"),
        ("claude-500", 1, "transient", "Internal server error"),
        ("claude-529", 1, "transient", "Overloaded"),
        ("claude-drop", 1, "transient", "ECONNRESET"),
        ("claude-refused", 1, "transient", "ECONNREFUSED"),
        ("claude-sigint", 0, "error", "stop_reason=tool_use"),
        ("codex-success", 0, "finished", None),
        ("codex-401", 1, "denied", "401 Unauthorized"),
        ("codex-nokey", 1, "denied", "Missing environment variable"),
        ("codex-quota", 1, "denied", "Quota exceeded"),
        ("codex-404", 1, "fatal", "model: not found"),
        ("codex-badflag", 2, "fatal", "unexpected argument '--no-such-flag'"),
        ("codex-limit", 1, "limit", "usage limit"),
        ("codex-429", 1, "transient", "429 Too Many Requests"),
        ("codex-500", 1, "transient", "high demand"),
        ("codex-529", 1, "transient", "at capacity"),
        ("codex-drop", 1, "transient", "stream disconnected"),
        ("codex-refused", 1, "error", "waiting for network"),
    ],
)
def test_each_ending_has_its_outcome_and_the_programs_own_words(name, exit_code, outcome, words):
    verdict = read(name).classify(exit_code, RECORDED_AT)

    assert verdict.outcome == outcome
    assert words in verdict.error if words else verdict.error is None


@pytest.mark.parametrize(
    ("name", "calls"),
    [("claude-success", 1), ("claude-mcp", 1), ("claude-noperm", 0), ("codex-success", 1), ("codex-mcp", 1)],
)
def test_only_a_tool_call_that_ran_counts(name, calls):
    assert read(name).tool_calls == calls


def test_a_structured_reset_time_is_used():
    assert read("claude-limit-oauth").classify(1, RECORDED_AT).resets_at == 1798696103


@pytest.mark.parametrize(
    ("name", "alone"),
    [("claude-resume", Usage(tokens=2500, cost_usd=0.01008)), ("codex-resume", Usage(tokens=2500))],
)
def test_a_resumed_conversation_is_not_counted_twice(name, alone):
    stream = read(name)
    assert stream.usage(alone) == alone
    assert stream.usage(Usage()).tokens == 5000


@pytest.mark.parametrize("name", ["claude-resume-unknown", "codex-resume-unknown"])
def test_a_forgotten_conversation_is_noticed(name):
    assert read(name).classify(1, RECORDED_AT).rejects_session


def test_what_a_tool_printed_or_the_model_said_is_no_error():
    said = '{"type":"item.completed","item":{"type":"agent_message","text":"You hit your usage limit"}}'
    odd = ['{"type":"item.completed"}', "[1]", "{", '{"type":"item.completed","item":7}']
    stream = read("codex-success", *(("codex", line) for line in (said, *odd)))

    assert stream.classify(0, RECORDED_AT).outcome == "finished"


@pytest.mark.parametrize("name", ["claude-success", "codex-success"])
def test_a_transcript_shows_tools_results_and_messages(name):
    shown = [entry for line in lines(name) for entry in entries(*line) if entry.kind != "stderr"]

    assert [entry.kind for entry in shown] == ["tool", "result", "message"]
    assert "git commit -qm card" in shown[0].text
