"""From the protocol's updates to an outcome, on a clock that the test moves."""

import json
import os
import re
import sqlite3

import pytest

from tilldawn.acp_bridge.records import RequestRecord, RequestRecords
from tilldawn.acp_bridge.spec import BridgeSpec
from tilldawn.acp_bridge.turn import LIMIT_WAIT, RETRY_WAIT, Turn
from tilldawn.agents import ADAPTERS, entries
from tilldawn.agents.acp.parser import LIMIT, AcpParser
from tilldawn.protocol.usage import Usage
from tilldawn.usage.prices import Request


class Bridged:
    def __init__(self, **spec):
        self.now, self.lines, self.parser = 0, [], AcpParser()
        self.turn = Turn(BridgeSpec(argv=[], cwd="/", limit=LIMIT, **spec), self._emit, lambda: self.now)

    def _emit(self, event):
        self.lines.append(json.dumps(event))
        self.parser.feed("acp", self.lines[-1])

    def says(self, *chunks):
        for text in chunks:
            self.turn.on_update({"sessionUpdate": "agent_message_chunk", "content": {"text": text}})

    def outcome(self, stop, **more):
        self.turn.end(stop, **more)
        return self.parser.classify(0, now=1000)


@pytest.mark.parametrize(
    ("error", "code", "stage", "outcome"),
    [
        ("Authentication required", -32000, "start", "denied"),
        ("Your credit balance is too low", -32603, "prompt", "denied"),
        ("429 You exceeded your current quota (insufficient_quota)", -32603, "prompt", "denied"),
        ("You have exhausted your daily quota on this model.", 429, "prompt", "limit"),
        ("429 Rate limit reached", -32603, "prompt", "transient"),
        ("The model is overloaded.", 503, "prompt", "transient"),
        ("Internal error: Connection error.", -32603, "prompt", "transient"),
        ("Invalid parameter catalog in the request", 400, "prompt", "error"),
        ("Requested entity was not found.", 404, "prompt", "fatal"),
        ("Invalid params: no such choice", -32602, "model", "fatal"),
        ("Error in settings.json", -32603, "start", "denied"),
    ],
)
def test_errors_have_their_outcomes(error, code, stage, outcome):
    ended = Bridged().outcome("error", error=error, code=code, stage=stage)
    assert (ended.outcome, ended.error) == (outcome, error)


@pytest.mark.parametrize(
    ("error", "stage"),
    [
        ("No such session: 7a1c-401-f3", "load"),
        ("prompt is too long: 403 tokens over", "prompt"),
    ],
)
def test_a_session_that_cannot_go_on_is_replaced(error, stage):
    assert Bridged().outcome("error", error=error, code=-32603, stage=stage).rejects_session


def test_an_unknown_error_is_left_to_the_breaker():
    assert Bridged().outcome("error", error="Flurb", code=-32603, stage="prompt").is_unknown_api_error


@pytest.mark.parametrize("stop", ["cancelled", "refusal", "max_tokens"])
def test_a_turn_that_was_cut_short_is_not_finished(stop):
    assert Bridged().outcome(stop).outcome == "error"


@pytest.mark.parametrize(
    ("records", "outcome"),
    [
        ([RequestRecord("1", error="429 Usage limit reached")], "limit"),
        ([], "limit"),
        ([RequestRecord("1", Request("m", 1, 1))], "finished"),
    ],
)
def test_last_words_are_an_error_unless_the_model_is_known_to_have_said_them(records, outcome):
    bridged = Bridged(spoken_error="Error: ")
    bridged.says("Error: 429 Usage limit reached")
    for record in records:
        bridged.turn.on_record(record)
    assert bridged.outcome("end_turn").outcome == outcome
    assert (bridged.parser.summary is None) == (outcome == "limit")


@pytest.mark.parametrize(
    ("error", "wait", "outcome"),
    [
        ("Usage limit reached", LIMIT_WAIT, "limit"),
        ("429", RETRY_WAIT, "limit"),
        ("Flurb", RETRY_WAIT, "transient"),
    ],
)
def test_a_silent_wait_is_given_up_however_often_the_program_retries(error, wait, outcome):
    bridged = Bridged()
    for bridged.now in (0, wait - 0.1):
        bridged.turn.on_api_error(error)
        assert bridged.turn.stuck_on is None
    bridged.now = wait
    assert bridged.outcome("error", error=bridged.turn.stuck_on, has_waited=True).outcome == outcome


def test_an_error_is_forgotten_once_the_model_answers():
    bridged = Bridged()
    bridged.turn.on_api_error("Usage limit reached")
    bridged.says("Back.")
    bridged.now = RETRY_WAIT
    assert bridged.turn.stuck_on is None and bridged.outcome("end_turn").outcome == "finished"


def test_a_stall_during_retries_is_the_apis_fault():
    bridged = Bridged(spoken_notice="Info: ")
    bridged.says("Info: Retrying...")
    bridged.turn.on_api_error("Overloaded")
    assert not any(re.search(ADAPTERS["acp"].progress, f"acp {line}") for line in bridged.lines)
    assert bridged.outcome("cancelled").outcome == "transient" and bridged.parser.was_waiting


def test_the_transcript_has_whole_messages_and_each_tool_call_once():
    bridged = Bridged()
    bridged.says("A sec", "ret")
    done = {"status": "completed", "content": [{"type": "content", "content": {"text": "hi"}}]}
    for update in (
        {"status": "pending", "title": "bash"},
        {"status": "in_progress", "title": "echo hi"},
        done,
    ):
        bridged.turn.on_update({"sessionUpdate": "tool_call_update", "toolCallId": "1"} | update)
    shown = [(entry.kind, entry.text) for line in bridged.lines for entry in entries("acp", line)]
    assert shown == [("message", "A secret"), ("tool", "echo hi"), ("result", "hi")]
    assert bridged.parser.tool_calls == 1


@pytest.mark.parametrize(("total", "cost"), [(1500, 2.5), (500, 0.5)])
def test_a_sessions_totals_count_for_this_run_alone(total, cost):
    bridged = Bridged(counted_tokens=1000, counted_usd=2)
    totals = {"cumulativeUsage": {"totalTokens": total}, "cost": {"amount": cost, "currency": "USD"}}
    bridged.turn.on_update({"sessionUpdate": "usage_update"} | totals)
    assert bridged.parser.usage(Usage()) == Usage(tokens=500, cost_usd=0.5)


def test_tokens_that_no_record_has_are_counted_at_the_end():
    bridged = Bridged()
    bridged.turn.on_record(RequestRecord("1", Request("m", 90, 10)))
    bridged.turn.on_total({"totalTokens": 300, "outputTokens": 30})
    bridged.outcome("end_turn")
    assert bridged.parser.usage(Usage()).tokens == 300


def test_records_are_read_once_and_never_through_a_link_or_a_pipe(tmp_path):
    def line(key, tokens=5):
        return json.dumps({"id": key, "model": "m", "tokens": {"input": tokens}}) + "\n"

    (chats := tmp_path / "tmp/project/chats").mkdir(parents=True)
    (file := chats / "session-12345678.jsonl").write_text(line("earlier"))
    records = RequestRecords("gemini", str(tmp_path), "12345678-abcd")
    (tmp_path / "private").write_text(line("private"))
    (chats / "link-12345678.jsonl").symlink_to(tmp_path / "private")
    os.mkfifo(chats / "pipe-12345678.jsonl")
    with file.open("a") as appended:
        appended.write(line("earlier") + "[\n" + line("odd", -1) + line("new") * 2 + line("half")[:-1])
    assert [record.key for record in records.read()] == ["new"] and not list(records.read())


def test_a_database_that_never_answers_is_left_alone(tmp_path):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
    endless += "SELECT -i AS id, i AS parent_id FROM n"
    db = sqlite3.connect(tmp_path / "opencode.db")
    db.executescript(
        f"CREATE VIEW session AS {endless}; CREATE TABLE message (id, session_id, time_updated, data);"
        "INSERT INTO message VALUES (1, 's', 1, '{}')"
    )
    db.close()
    assert list(RequestRecords("opencode", str(tmp_path), "s").read()) == []


@pytest.mark.parametrize(("error", "was_waiting"), [("Usage limit reached", True), ("Overloaded", False)])
def test_a_stall_in_a_tool_call_is_the_apis_fault_only_at_a_limit(error, was_waiting):
    bridged = Bridged()
    bridged.turn.on_tool({"toolCallId": "1", "title": "task", "status": "in_progress"})
    bridged.turn.on_api_error(error)
    assert (bridged.outcome("cancelled").outcome == "limit") == bridged.parser.was_waiting == was_waiting


def test_a_program_that_dies_before_it_opens_a_session_is_left_to_the_breaker():
    parser = AcpParser()
    parser.feed("err", "Unknown argument: acp")
    assert parser.classify(1, now=0).is_unknown_api_error
    parser.feed("acp", '{"type": "session", "id": "s1"}')
    assert not parser.classify(1, now=0).is_unknown_api_error
