import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.night import Plan, fails
from tilldawn.core.clock import DAY, MINUTE
from tilldawn.db.tables.board import cards
from tilldawn.protocol.usage import Usage
from tilldawn.runner.log import Log


def eventful(begin_night, **settings):
    def script(job):
        return fails("boom", 10) if job.title == "bad" else Plan(10, usage=Usage(tokens=7))

    night = begin_night(script, **settings)
    good, bad = night.add("good"), night.add("bad")
    night.pass_time(MINUTE)
    night.act(bad, "reset")
    night.pass_time(MINUTE)
    return night, good, bad


def edit(night, card, **values):
    night.write(lambda tx: tx.db.execute(cards.update().where(cards.c.id == card).values(values)))


def counters(night):
    families = text_string_to_metric_families(night.request("GET", "/metrics").text)
    samples = (sample for family in families if family.type == "counter" for sample in family.samples)
    return {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}


def audit_alerts(night):
    return [alert["cards"] for alert in night.alerts("audit")]


@pytest.mark.contract
def test_a_row_edited_by_hand_is_caught_and_alerts(begin_night):
    night, _, bad = eventful(begin_night, oversight={"audit_every": "2m"})
    assert night.get("/api/audit") == {"ok": True, "checked": 2, "differences": [], "untripped": []}
    assert audit_alerts(night) == []

    edit(night, bad, state="paused", failures=0)
    night.pass_time(2 * MINUTE)
    assert audit_alerts(night) == [[bad]]
    assert night.get("/api/audit")["differences"] == [
        {"card": bad, "field": "state", "board": "paused", "journal": "tripped"},
        {"card": bad, "field": "failures", "board": 0, "journal": 3},
    ]
    edit(night, bad, state="tripped", failures=3)
    assert night.get("/api/audit")["ok"] and audit_alerts(night) == []


@pytest.mark.contract
def test_a_card_past_the_breaker_is_listed_with_who_reset_it(begin_night):
    night, _, bad = eventful(begin_night)
    script = night.token("cron")
    night.post(f"/api/cards/{bad}/reset", {"force": True}, script)
    found = night.get("/api/audit")
    assert found["untripped"] == [
        {"card": bad, "state": "starting", "failures_in_a_row": 3, "reset_by": "cron"}
    ]
    assert found["ok"]

    night.pass_time(15)
    night.post(f"/api/cards/{bad}/reset", {"force": True}, script)
    night.pass_time(15)
    edit(night, bad, state="paused")
    assert night.get("/api/audit")["untripped"] == [
        {"card": bad, "state": "paused", "failures_in_a_row": 5, "reset_by": None}
    ]


@pytest.mark.contract
def test_retention_keeps_totals_metrics_and_the_audit_right(begin_night):
    night, good, bad = eventful(begin_night)
    before = counters(night)
    assert (before["tilldawn_starts_total", "default"], before["tilldawn_trips_total", "default"]) == (4, 2)
    assert before["tilldawn_tokens_total", "claude", "default", "finished"] == 7
    old_log = night.home.logs / f"{good}-abcd.1"
    Log(old_log).append(b"out hello\n")

    night.clock.sleep(29 * DAY)
    night.act(bad, "reset")
    night.pass_time(MINUTE)
    new_log = night.home.logs / f"{bad}-abcd.5"
    Log(new_log).append(b"out hello\n")
    night.restart()
    assert old_log.exists()
    night.restart(after=2 * DAY)
    assert (old_log.exists(), new_log.exists()) == (False, True)

    night.clock.sleep(60 * DAY)
    before = counters(night)
    night.pass_time(1)
    assert [event["card"] for event in night.events("run.started")] == [bad]
    after = counters(night)
    assert {key: after[key] for key in before if "server.gap" not in key} == {
        key: value for key, value in before.items() if "server.gap" not in key
    }
    assert after["tilldawn_starts_total", "default"] == 5 and night.get("/api/audit")["ok"]
    edit(night, good, starts=0)
    assert not night.get("/api/audit")["ok"]
