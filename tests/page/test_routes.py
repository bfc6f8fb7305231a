"""The routes that only the page needs."""

from datetime import datetime
from urllib.parse import urlencode

import pytest

from tests.support.night import Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.protocol.messages import Outcome
from tilldawn.reports import timeline


def columns(night, query="", token=None):
    board = night.get(f"/api/board?{query}", token)["columns"]
    return {c["name"]: (c["total"], [card["id"] for card in c["cards"]]) for c in board if c["total"]}


def minutes(stretch):
    return round(
        (datetime.fromisoformat(stretch["until"]) - datetime.fromisoformat(stretch["since"])).seconds / 60
    )


@pytest.mark.contract
def test_the_board_counts_every_card_and_gives_the_first_of_each_column(begin_night):
    night = begin_night(lambda job: fails("no disk") if job.card == 1 else Plan(HOUR), slots=1)
    broken = night.add("Break", project="shop")
    night.pass_time(5 * MINUTE)
    running, draft = night.add("Run 100% of it", agent="codex"), night.add("Later", draft=True)
    plain, urgent = night.add("Wait\nfor the Comet"), night.add("Hurry", priority=5)

    assert columns(night) == {
        "attention": (1, [broken]),
        "running": (1, [running]),
        "waiting": (3, [urgent, plain, draft]),
    }
    assert columns(night, "waiting=1")["waiting"] == (3, [urgent])
    assert columns(night, "search=comet+wait") == {"waiting": (1, [plain])}
    assert columns(night, "search=%25") == columns(night, "agent=codex") == {"running": (1, [running])}
    assert columns(night, f"search=%23{draft}") == {"waiting": (1, [draft])}
    assert columns(night, "search=disk") == columns(night, "project=shop") == {"attention": (1, [broken])}
    assert night.get("/api/board")["columns"][3]["cards"][0]["why"] == "waiting for a free slot"
    assert night.get("/api/board/load") == {"scripted": [running]}

    token = night.post("/api/tokens", {"name": "shopper", "projects": ["shop"]})["token"]
    assert columns(night, token=token) == {"attention": (1, [broken])}
    assert night.get("/api/board/choices", token)["projects"] == ["shop"]
    assert night.get("/api/board/load", token) == {}
    assert [row["card"] for row in night.get("/api/timeline", token)["rows"]] == [broken]
    assert len(night.get("/api/timeline", token)["busy"]) == 1


@pytest.mark.contract
def test_search_finds_the_beginnings_of_the_words_that_a_card_shows(begin_night):
    night = begin_night(lambda job: Plan())
    done = night.add("Die Übersicht (v2) im ShoppingCart", project="shop")
    night.pass_time(5 * MINUTE)
    draft = night.add("An abandoned, ABANDONED cafe\u0301 数据库", draft=True)
    later, child = night.add("Tonight", shift_only=True), night.add("Next", after=[draft])

    def found(words):
        return sorted(
            card for _, ids in columns(night, urlencode({"search": words})).values() for card in ids
        )

    for words in ("übersicht", "ÜBER", "shop übersicht", "done", "closed", "(v2)", "cart"):
        assert found(words) == [done], words
    assert found("café") == found("据库") == [draft]
    assert found("shift") == [later]
    assert found("which is draft") == [child]
    assert found("waiting") == [draft, later, child]
    assert found("[ \\ .* ^") == []
    assert columns(night, "state=draft&state=done") == {"waiting": (1, [draft]), "closed": (1, [done])}


@pytest.mark.contract
def test_a_run_keeps_the_prompt_and_the_follow_ups_that_it_got(begin_night):
    night = begin_night(lambda job: Plan(HOUR))
    card = night.add("First")
    for prompts in (["Unused", "Second"], ["Third"]):
        night.pass_time(MINUTE)
        night.act(card, "pause")
        night.pass_time(MINUTE)
        for prompt in prompts:
            night.request("PATCH", f"/api/cards/{card}", {"prompt": prompt})
        night.act(card, "say", text=f"About {prompts[-1]}")
        if prompts != ["Third"]:
            night.act(card, "resume")

    around = f"/api/board/cards/{card}"
    assert [night.get(f"{around}/prompt?run={run}")["text"] for run in (1, 2, 3)] == [
        "First",
        "Second",
        "Third",
    ]
    assert [said["run"] for said in night.get(around)["follow_ups"]] == [2, None]
    assert night.get(f"/api/cards/{card}")["title"] == "Third"


@pytest.mark.contract
def test_the_timeline_shows_runs_trips_resets_holds_and_gaps(begin_night):
    plans = {1: fails("no disk"), 2: fails("limit reached", outcome=Outcome.LIMIT)}
    night = begin_night(lambda job: plans[job.card])
    night.post("/api/shift/start", {"until": "8h"})
    broken = night.add()
    night.pass_time(10 * MINUTE)
    night.act(broken, "reset")
    night.pass_time(10 * MINUTE)
    night.restart(after=HOUR)
    night.add()
    night.pass_time(11 * MINUTE)

    shown = night.get("/api/timeline?shift=1")
    first, second = shown["rows"]
    assert [(bar["outcome"], minutes(bar)) for bar in first["bars"]] == [("error", 1)] * 3
    assert [mark["kind"] for mark in first["marks"]] == ["card.tripped", "card.reset", "card.tripped"]
    assert second["bars"][0]["error"] == "limit reached"
    assert [minutes(held) for held in shown["held"]] == [10]
    assert [gap["why"] for gap in shown["gaps"]] == ["down"]
    assert sum(map(minutes, shown["busy"])) == 4
    assert [row["card"] for row in night.get("/api/timeline?last=900")["rows"]] == [second["card"]]


@pytest.mark.contract
def test_a_crowded_timeline_keeps_the_cards_in_trouble_and_says_what_it_left_out(begin_night, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_ROWS", 5)
    night = begin_night(lambda job: fails("no disk") if job.card == 1 else Plan())
    night.post("/api/cards", [{"prompt": "Work"}] * (timeline.MAX_ROWS + 3))
    night.pass_time(5 * MINUTE)

    shown = night.get("/api/timeline")
    assert (shown["rows"][0]["card"], shown["cards_left_out"], shown["runs_left_out"]) == (1, 3, 3)


@pytest.mark.contract
def test_a_tile_has_the_agents_question_while_that_is_why_it_asks(begin_night):
    night = begin_night(lambda job: Plan(changed=False))
    card, question = night.add("Paint"), "Which **colour**?\n\n- red\n- blue"
    night.pass_time(1)
    night.post("/api/run/ask", {"text": question}, night.runner.orders[0].token)

    def questions():
        return [tile["question"] for each in night.get("/api/board")["columns"] for tile in each["cards"]]

    assert questions() == [None]
    night.pass_time(2 * MINUTE)
    assert questions() == [question]
    night.act(card, "say", text="Red")
    night.pass_time(HOUR, stride=MINUTE)
    assert (night.card(card)["state"], questions()) == ("asking", [None])
