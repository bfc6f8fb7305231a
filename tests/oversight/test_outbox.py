import asyncio

import pytest

from tests.support.night import Plan, fails
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.journal.alerts import Alert, raise_alert, resolve_alert
from tilldawn.notifications.notifier import Message, deliver
from tilldawn.notifications.outbox import Outbox
from tilldawn.protocol.messages import Outcome


def kinds(night):
    return [alert["kind"] for alert in night.alerts()]


@pytest.mark.slow
def test_notifications_outlast_a_failing_channel_and_a_restart(begin_night, receiver):
    receiver.status = 500
    night = begin_night(
        lambda order: fails("No such flag", 1, Outcome.FATAL), notify={"urls": [receiver.channel]}
    )
    night.add()
    night.pass_time(10)
    assert kinds(night) == ["tripped"]
    night.pass_time(10)
    assert kinds(night) == ["tripped", "channel_failing"]
    everything = "".join(night.request("GET", f"/api/{path}").text for path in ("alerts", "events", "status"))
    assert "500" in night.alerts()[1]["message"] and "s3cret" not in everything

    receiver.status = 200
    night.restart()
    night.pass_time(2 * MINUTE)
    [sent] = receiver.notifications
    assert "No such flag" in sent["message"] and sent["title"] == "tilldawn: tripped in default, and 1 more"
    assert kinds(night) == ["tripped"]


@pytest.mark.contract
def test_of_two_servers_only_one_sends_and_a_backlog_is_one_message(begin_night, receiver):
    night = begin_night(notify={"urls": [receiver.channel]})
    night.frozen = {"notify_1"}
    night.write(lambda tx: [raise_alert(tx, Alert("test", str(n), f"Trouble {n}")) for n in range(25)])

    async def race():
        raised = frozenset({"alert.raised"})
        boxes = [
            Outbox(night.journal, night.settings, server, 1, receiver.channel, raised)
            for server in ("one", "two")
        ]
        await asyncio.gather(*(box.step() for box in boxes))

    night.do(race())
    night.frozen = set()
    night.pass_time(2 * MINUTE)
    [sent] = receiver.notifications
    assert "Trouble 9\n\nAnd 15 more" in sent["message"]


def test_a_restarted_server_resends_at_once_what_it_was_sending(begin_night, receiver):
    night = begin_night(notify={"urls": [receiver.channel]})
    night.frozen = {"notify_1"}
    night.write(lambda tx: raise_alert(tx, Alert("test", "x", "Trouble")))
    night.write(
        Outbox(night.journal, night.settings, night.server.name, 1, receiver.channel, {"alert.raised"})._claim
    )
    night.frozen = set()
    night.restart()
    assert [sent["message"] for sent in receiver.notifications] == ["Trouble"]


@pytest.mark.slow
def test_a_resolved_alert_is_sent_if_configured(begin_night, receiver):
    night = begin_night(notify={"urls": [receiver.channel], "resolved": True})
    night.write(lambda tx: raise_alert(tx, Alert("test", "x", "Trouble\nDo this")))
    night.write(lambda tx: resolve_alert(tx, "test", "x"))
    assert [sent["message"] for sent in receiver.notifications] == ["Trouble\nDo this", "Resolved: Trouble"]


@pytest.mark.slow
def test_a_report_goes_out_at_a_shifts_end_and_on_days_with_other_work(begin_night, receiver):
    night = begin_night(lambda order: Plan(30), notify={"urls": [receiver.channel]})

    def next_day():
        night.clock.sleep(DAY - 2 * HOUR)
        night.pass_time(MINUTE)
        night.restart()

    night.post("/api/shift/start", {"until": "2m"})
    night.add("In the shift")
    night.pass_time(3 * MINUTE)
    next_day()
    [sent] = receiver.notifications
    assert sent["title"].startswith("tilldawn: Shift 1") and "In the shift" in sent["message"]

    night.add("Without a shift")
    night.pass_time(MINUTE)
    night.clock.sleep(DAY - MINUTE * 5)
    night.pass_time(MINUTE)
    next_day()
    _, daily = receiver.notifications
    assert daily["title"].startswith("tilldawn: Report for") and "Without a shift" in daily["message"]


def test_the_daily_report_spans_downtime_and_recalls_open_alerts(begin_night, receiver):
    night = begin_night(notify={"urls": [receiver.channel]})
    night.frozen = {"notify_1"}
    night.add("Before the weekend")
    night.pass_time(2 * MINUTE)
    night.restart(after=3 * DAY)
    night.restart(after=DAY)
    night.write(lambda tx: raise_alert(tx, Alert("test", "x", "Still broken")))
    night.restart(after=DAY)
    weekend, reminder = (event["data"]["text"] for event in night.events("report.made"))
    assert "Before the weekend" in weekend and "Still broken" in reminder


@pytest.mark.anyio
async def test_a_message_too_long_for_its_service_goes_in_parts(receiver):
    mattermost = f"mmost://127.0.0.1:{receiver.server_port}/token"
    assert await deliver(mattermost, Message("t", "word " * 1000, "info")) is None
    parts = [sent["text"] for sent in receiver.notifications]
    assert max(map(len, parts)) <= 4000 and "".join(parts).count("word") == 1000


@pytest.mark.anyio
async def test_a_bad_url_is_named_as_such_and_not_repeated():
    assert (
        await deliver("nosuch://s3cret", Message("t", "b", "info")) == "Apprise does not understand the URL"
    )
