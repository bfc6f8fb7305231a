"""A real runner whose time of day jumps past the end of its lease, as it does after a sleep."""

from tests.fleet.helpers import config, invite
from tests.support import eventually
from tests.support.clocks import JumpingClock


def test_a_clock_jump_loses_only_the_live_run(new_server, start_runner, tmp_path):
    server, clock = new_server(config(lease=600)).start("--slots", 0), JumpingClock(tmp_path / "clock")
    box = start_runner("--invite", invite(server, "box"), "--slots", 1, env=clock.env)
    began = tmp_path / "began"
    cards = [server.add(run=f"[ -e {began} ] || {{ touch {began}; sleep 900; }}"), server.add(run="true")]
    eventually(began.exists)

    clock.jump(3600)

    outcomes = [[run["outcome"] for run in server.settled(card)["runs"]] for card in cards]
    assert outcomes == [["lost", "finished"], ["finished"]]
    assert "Traceback" not in server.log + box.log
