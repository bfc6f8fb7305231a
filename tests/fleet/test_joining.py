"""Real servers, relays and runners, with the times scaled down."""

import signal
import time

import psutil
import pytest

from tests.fleet.helpers import await_presence, config, events, invite, runners
from tests.support import eventually
from tilldawn.client import ApiError

QUICK = config(heartbeat=2, ttl=30)


def counters(server):
    return server.api.get("/api/status")["relay"]


def alerts(server, kind):
    """Those that are open."""
    resolved = {alert["alert"] for alert in events(server, "alert.resolved")}
    raised = [alert for alert in events(server, "alert.raised") if alert["alert"] not in resolved]
    return [alert["message"] for alert in raised if alert["kind"] == kind]


def listening(machine):
    found = psutil.Process(machine.process.pid).net_connections()
    return sorted(socket.laddr.ip for socket in found if socket.status == "LISTEN")


def test_presence_of_six_runners_is_pushed(new_server, start_runner):
    server = new_server(QUICK).start()
    names = [f"box{n}" for n in range(6)]
    machines = [
        start_runner("--invite", invite(server, name, labels=["gpu"]), "--slots", 3) for name in names
    ]
    await_presence(server, "online", "local", *names)
    assert [(runners(server)[name]["slots"], runners(server)[name]["labels"]) for name in names] == [
        (3, ["gpu"])
    ] * 6
    assert listening(machines[0]) == []

    def quiet():
        """The last arrival's frame may still be on its way."""
        before = counters(server)
        time.sleep(4)  # two heartbeats
        return counters(server) == before and before

    at_rest = eventually(quiet)
    assert (at_rest["subs"], at_rest["snaps"], at_rest["status_hits"]) == (1, 1, 0)

    cut_at = time.monotonic()
    machines[0].kill()
    await_presence(server, "offline", "box0")
    assert time.monotonic() - cut_at >= 2
    assert counters(server)["pushed"] == at_rest["pushed"] + 1
    assert [message[:27] for message in alerts(server, "runner_gone")] == ["The runner box0 is offline."]

    start_runner(machine=machines[0])
    eventually(lambda: runners(server)["box0"]["slots"] == 4)
    eventually(lambda: counters(server)["pushed"] == at_rest["pushed"] + 2)
    eventually(lambda: alerts(server, "runner_gone") == [])
    changes = [each["presence"] for each in events(server, "runner.presence") if each["runner"] == "box0"]
    assert changes == ["online", "offline", "online"]
    assert len([a for a in events(server, "alert.raised") if a["kind"] == "runner_gone"]) == 1

    def arrivals():
        return [machine.log.count("is online") for machine in machines]

    assert arrivals() == [2, 1, 1, 1, 1, 1]
    server.kill()
    server.start()
    eventually(lambda: arrivals() == [3, 2, 2, 2, 2, 2])
    await_presence(server, "online", *names)
    assert machines[1].stop() == 0
    assert "Traceback" not in server.log + machines[1].log


@pytest.mark.contract
def test_an_invite_works_once_and_a_revocation_cuts(new_server, start_runner, db_url):
    server = new_server(QUICK).start("--db", db_url)
    replaced, text = invite(server, "box"), server.json("runner", "invite", "box")["invite"]
    assert runners(server)["box"]["invited_until"]
    runner = start_runner("--invite", text)
    await_presence(server, "online", "box")
    for copy in [start_runner("--invite", used) for used in (text, replaced)]:
        assert copy.process.wait(60) == 1
        assert "Ask for a new invite" in copy.log
    for name in ("box", "local"):
        with pytest.raises(ApiError) as error:
            invite(server, name)
        assert error.value.code == "name_taken"
    limited = server.client("guest", projects=["shop"])
    for path, body in (("invites", {"name": "mine"}), ("box/revoke", {})):
        with pytest.raises(ApiError, match="Only a token without limits"):
            limited.post(f"/api/runners/{path}", body)

    server.cli("runner", "revoke", "box")
    assert runner.process.wait(60) == 1
    assert "revoked" in runner.log and "Traceback" not in runner.log
    assert list(runners(server)) == ["local"]


def test_an_invite_expires(new_server, start_runner):
    server = new_server(QUICK.replace("[fleet]", "[fleet]\ninvite_ttl = 0.05")).start()
    text = invite(server, "box")
    eventually(lambda: "box" not in runners(server))
    assert start_runner("--invite", text).process.wait(60) == 1
    assert events(server, "runner.joined") == []


def test_runners_reconnect_to_a_restarted_relay_and_leave_a_frozen_one(new_server, start_relay, start_runner):
    first, second = start_relay(QUICK), start_relay(QUICK)
    server = new_server(QUICK).start("--relay", first.url, "--relay", second.url)
    runner = start_runner("--invite", invite(server, "box"), config="[fleet.failover]\nafter = 2")
    await_presence(server, "online", "box")
    assert listening(server) == ["127.0.0.1"]

    first.kill()
    second.kill()
    await_presence(server, "unknown", "box")
    eventually(lambda: len(alerts(server, "relay_unreachable")) == 2)
    start_relay(machine=first)
    await_presence(server, "online", "box")
    start_relay(machine=second)
    eventually(lambda: not alerts(server, "relay_unreachable"))

    first.process.send_signal(signal.SIGSTOP)
    eventually(lambda: f"online through ws://{second.url.partition('@')[2]}" in runner.log)
    assert "has fallen silent" in runner.log
    await_presence(server, "online", "box")
    assert second.stop() == 0
    assert "Traceback" not in server.log + runner.log + second.log


def test_without_a_subscription_status_is_polled(new_server, start_runner):
    server = new_server(QUICK + "max_subscriptions = 0").start()
    runner = start_runner("--invite", invite(server, "box"))
    await_presence(server, "online", "box")
    runner.kill()
    await_presence(server, "offline", "box")
    seen = counters(server)
    assert seen["status_hits"] > 0
    assert seen["reasons"]["too_many_subscriptions"] > 0
    assert (seen["subs"], seen["pushed"]) == (0, 0)


@pytest.mark.postgres
def test_servers_of_one_database_are_one_network(db_url, new_server, start_runner):
    first = new_server(QUICK).start("--db", db_url)
    text = invite(first, "box")
    second = new_server(QUICK).start("--db", db_url)
    runner = start_runner("--invite", text, config="[fleet.failover]\nafter = 1")
    membership = runner.home / "state/membership.json"
    eventually(lambda: membership.exists() and membership.read_text().count("urls") == 2)
    first.kill()
    eventually(lambda: runner.log.count("is online") == 2)
    await_presence(second, "online", "box")
    second.api.post("/api/runners/box/revoke")
    assert runner.process.wait(60) == 1


def test_no_port_opens_before_an_invite_and_bad_input_is_explained(server, start_runner):
    assert server.json("runner", "ls")["items"][0]["name"] == "local"
    assert listening(server) == ["127.0.0.1"]
    assert counters(server)["pushed"] == 0
    assert "runner drain local" in server.cli("runner", "revoke", "local", status=1).stderr
    for flags, words in (((), "has not joined yet"), (("--invite", "tdi_abc"), "invite is incomplete")):
        runner = start_runner(*flags)
        assert runner.process.wait(60) == 1
        assert words in runner.log


def test_another_machine_joins_with_default_settings(cable, new_server, start_runner):
    server = new_server(prefix=cable.near.prefix).start()
    command = server.cli("runner", "invite", "gpu-box").stdout.split()
    assert command[:3] == ["tilldawn", "runner", "up"]
    runner = start_runner(*command[3:], prefix=cable.far.prefix)
    eventually(lambda: f"online through wss://{cable.NEAR}:" in runner.log)
    await_presence(server, "online", "gpu-box")
    assert "is up at http://127.0.0.1:" in server.log
