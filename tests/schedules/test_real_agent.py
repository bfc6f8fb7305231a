"""A schedule's time comes in a real server, and the real Claude Code works on its card."""

import time
from datetime import datetime

from tests.support import eventually
from tests.support.agents import says, shell
from tests.support.clocks import JumpingClock


def test_an_edited_schedule_puts_the_agent_to_work_at_its_time(new_server, model, repo, tmp_path):
    clock = JumpingClock(tmp_path / "clock")
    server = new_server(env=model.env | clock.env, prefix=model.prefix).start()
    model.script({"Update the pins": [shell("echo 2 > pins"), says()]})
    times = f"0 {(time.gmtime().tm_hour + 3) % 24} * * *"
    options = ("--agent", "claude", "--check", "grep 2 pins", "--name", "pins", "--zone", "UTC")
    added = server.json("schedule", "add", times, "Do nothing", *options, cwd=repo)
    shown = server.cli("schedule", "edit", "pins", "--prompt", "Update the pins", "--timeout", "1h").stdout
    assert all(fact in shown for fact in ("Update the pins", "grep 2 pins", " 1h\n"))

    server.stop()
    clock.jump(datetime.fromisoformat(added["next_at"]).timestamp() - time.time())
    server.start()
    eventually(lambda: server.json("schedule", "show", "pins")["last_card"])

    card = server.settled(1)
    assert (card["state"], card["origin"], repo.show(card["branch"], "pins")) == ("review", "schedule:1", "2")
    assert server.cli("schedule", "run", "pins").stdout == "Made card 2 on request.\n"
