import asyncio
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support import eventually
from tests.support.night import Night
from tilldawn.config.oversight import OversightSettings
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.monitoring.keep_awake import KeepAwake


def open_alerts(night):
    return {alert["kind"]: alert["message"] for alert in night.alerts()}


@pytest.mark.slow
def test_freezing_any_loop_turns_status_red_and_stops_the_pings(begin_night, receiver):
    night = begin_night(notify={"heartbeat_url": receiver.url})
    assert receiver.pings == 1
    night.pass_time(3 * MINUTE)
    assert (receiver.pings, open_alerts(night)) == (4, {})

    for name, loop in night.server.core.loops.all.items():
        night.frozen = {name}
        night.pass_time(loop.every + loop.timeout + 1, stride=DAY)
        status, pings = night.get("/api/status"), receiver.pings
        assert not status["healthy"] and night.request("GET", "/healthz").status_code == 503
        assert [each for each, seen in status["loops"].items() if seen["stale"]] == [name]
        night.pass_time(2 * MINUTE)
        assert receiver.pings == pings
        assert f"The {name} loop" in open_alerts(night)["stale_loop"]

        night.frozen = set()
        night.pass_time(MINUTE + 1)
        assert night.get("/api/status")["healthy"] and receiver.pings > pings
        assert open_alerts(night) == {}


@pytest.mark.contract
def test_pings_go_out_on_either_database(begin_night, receiver):
    begin_night(notify={"heartbeat_url": receiver.url}).pass_time(MINUTE + 1)
    assert receiver.pings == 2


def test_a_frozen_server_answers_no_status(new_server, receiver):
    server = new_server(f'[notify]\nheartbeat_url = "{receiver.url}"').start()
    eventually(lambda: receiver.pings)
    assert "healthy" in server.cli("status").stdout
    server.process.send_signal(signal.SIGSTOP)
    assert "does not answer" in server.cli("status", status=3).stderr


def test_status_fails_while_the_database_is_locked(new_server):
    server = new_server().start()
    with closing(sqlite3.connect(server.home / "state/board.db", timeout=60)) as db:
        db.execute("BEGIN IMMEDIATE")
        eventually(lambda: server.api.get("/api/status")["loops"]["dispatch"]["stale"], timeout=120)
        assert "stale: " in server.cli("status", status=1).stdout
    eventually(lambda: "loop_crashed" in [alert["kind"] for alert in server.api.each("/api/alerts")], 120)


def test_a_server_that_was_frozen_reports_a_gap_and_blames_no_loop(night):
    night.clock.advance(10 * MINUTE)
    assert not night.server.core.loops.healthy
    night.pass_time(MINUTE)
    assert night.get("/api/alerts?all=true")["items"] == []
    assert [gap["why"] for gap in night.get("/api/report")["gaps"]] == ["unresponsive"]


def test_time_down_or_asleep_is_a_gap_and_not_idle(night):
    night.post("/api/shift/start", {"until": "8h"})
    night.pass_time(MINUTE)
    night.restart(after=HOUR)
    night.pass_time(MINUTE)
    night.clock.sleep(2 * HOUR)
    night.pass_time(MINUTE)
    report = night.get("/api/report")
    assert [gap["why"] for gap in report["gaps"]] == ["down", "asleep"]
    assert report["gap_seconds"] == pytest.approx(3 * HOUR)
    assert report["gap_seconds"] + report["idle_seconds"] == pytest.approx(3 * HOUR + 3 * MINUTE)


def test_a_report_made_on_waking_has_the_sleep_once(night):
    night.clock.sleep(2 * HOUR)
    for _ in range(2):
        assert [gap["why"] for gap in night.get("/api/report")["gaps"]] == ["asleep"]
        night.pass_time(MINUTE)


def test_there_is_no_gap_while_another_server_is_up(night, tmp_path):
    night.pass_time(40)
    second = Night(tmp_path / "second", night.settings.db, now=night.clock.now())
    try:
        assert second.get("/api/report")["gaps"] == []
    finally:
        second.close()


def test_a_crash_is_reported_and_forgotten_in_time(begin_night):
    async def crash():
        raise KeyError("shelf")

    night = begin_night()
    loop = night.server.core.loops.all["shifts"]
    step, loop.step = loop.step, crash
    with pytest.raises(KeyError):
        night.do(loop.once())
    night.frozen = {"shifts"}
    guest = night.token("guest", projects=["shop"])
    errors = [night.get("/api/status", token)["loops"]["shifts"]["error"] for token in (None, guest)]
    assert errors == ["KeyError: 'shelf'", None]
    loop.step, night.frozen = step, set()
    night.pass_time(31)
    assert "(shifts): KeyError: 'shelf'" in open_alerts(night)["loop_crashed"]
    night.pass_time(11 * MINUTE, stride=HOUR)
    assert open_alerts(night) == {}


def test_a_heartbeat_that_cannot_be_sent_alerts_without_its_url(begin_night, receiver):
    receiver.status = 404
    night = begin_night(notify={"heartbeat_url": receiver.url})
    night.pass_time(MINUTE)
    assert open_alerts(night) == {}
    night.pass_time(MINUTE)
    output = open_alerts(night)["heartbeat_failing"]
    assert "404" in output and "s3cret" not in output
    receiver.status = 200
    night.pass_time(MINUTE)
    assert open_alerts(night) == {}


def test_low_disk_pauses_starts(begin_night):
    night = begin_night(oversight={"min_free_mb": 10**12})
    card = night.add()
    night.pass_time(MINUTE)
    assert "disk" in night.card(card)["why"] and [*open_alerts(night)] == ["low_disk"]
    night.settings = night.settings.model_copy(update={"oversight": OversightSettings(min_free_mb=0)})
    night.restart()
    assert night.card(card)["state"] == "starting" and open_alerts(night) == {}


def test_the_full_disk_of_a_server_that_is_gone_stops_nothing(night, tmp_path):
    Night(tmp_path / "second", night.settings.db, oversight={"min_free_mb": 10**12}).close()
    night.restart()
    card = night.add()
    night.pass_time(9 * MINUTE, stride=HOUR)
    assert "disk" in night.card(card)["why"]
    night.pass_time(3 * MINUTE)
    assert night.card(card)["totals"]["starts"] == 1 and open_alerts(night) == {}


@pytest.mark.anyio
async def test_a_system_that_refuses_to_stay_awake_is_quoted():
    async def has_work():
        return True

    awake = KeepAwake(["sh", "-c", "echo Access denied >&2; exit 1"], has_work)
    while awake.state != "refused: Access denied":
        await awake.step()
        await asyncio.sleep(0.01)
    await awake.release()


@pytest.mark.anyio
async def test_sleep_is_held_off_only_during_work(tmp_path):
    work = []

    async def has_work():
        return bool(work)

    awake = KeepAwake(["sh", "-c", f"cat; echo released >> {tmp_path}/said"], has_work)
    for change, state in ((list, "not needed"), (lambda: work.append(1), "kept awake"), (list, "kept awake")):
        change()
        await awake.step()
        assert awake.state == state and not (tmp_path / "said").exists()
    work.clear()
    await awake.step()
    assert (awake.state, (tmp_path / "said").read_text()) == ("not needed", "released\n")
