"""Real processes under a real server: they outlive it, and nothing outlives them."""

import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import psutil
import pytest

from tests.support import eventually
from tests.support.shell import until_exists
from tilldawn.runner.supervisor import process_tree
from tilldawn.runner.supervisor.system import SYSTEM

# A child that leaves the session, drops its environment and ignores the polite signal.
ESCAPEE = (
    "env -i setsid sh -c 'trap \"\" TERM; echo $$ > escapee.new; mv escapee.new escapee; exec sleep 900' &"
)
UNTIL_ESCAPED = until_exists("escapee")


def gated(server, then="true"):
    """A command that notes each of its starts, and waits for the test to open the gate."""
    gate, starts = server.folder / "gate", server.folder / "starts"
    return f"echo $$ >> {starts}; {until_exists(gate)}; {then}", gate, starts


def pids(path, count=1):
    eventually(lambda: path.exists() and len(path.read_text().split()) >= count)
    return [int(pid) for pid in path.read_text().split()]


def is_dead(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def escapee(server, card):
    worktree = server.until(card, lambda found: found["worktree"])["worktree"]
    return pids(Path(worktree, "escapee"))[0]


@pytest.mark.contract
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_run_that_ends_while_the_server_is_down_keeps_its_time_and_status(new_server, db_url, number):
    server = new_server().start("--db", db_url)
    command, gate, starts = gated(server, "echo last words >&2; exit 127")
    card = server.add(run=command)
    (pid,) = pids(starts)
    server.stop(number)
    assert not is_dead(pid)

    opened_at = time.time()
    gate.touch()
    eventually(lambda: not server.processes())
    dead_at = time.time()
    (run,) = server.start().settled(card)["runs"]

    assert (run["exit_code"], run["outcome"], run["error"]) == (127, "fatal", "last words")
    assert opened_at - 0.01 <= datetime.fromisoformat(run["ended_at"]).timestamp() <= dead_at


def test_live_commands_are_adopted_at_each_step_and_never_started_twice(server, repo):
    steps = ("setup", "run", "check")
    waits = {
        step: f"echo $$ >> {server.folder}/{step}; " + until_exists(f"{server.folder}/{step}.go")
        for step in steps
    }
    card = server.add(repo=repo, **waits | {"run": waits["run"] + "; touch work"})
    for step in steps:
        pids(server.folder / step)
        server.kill()
        server.start()
        (server.folder / f"{step}.go").touch()
    found = server.settled(card)

    assert [len(pids(server.folder / step)) for step in steps] == [1, 1, 1]
    assert (found["state"], found["totals"]["starts"]) == ("review", 1)
    assert repo.files(found["branch"]) == ["README.md", "work"]


def test_a_crash_at_any_moment_after_add_starts_each_card_once(server):
    starts = server.folder / "starts"
    for pause in (0, 0.002, 0.005, 0.02):
        server.api.post("/api/cards", [{"prompt": "x", "run": f"echo $TILLDAWN_CARD >> {starts}"}] * 4)
        time.sleep(pause)  # only varies where the kill lands
        server.kill()
        server.start()

    assert {server.settled(card)["state"] for card in range(1, 17)} == {"done"}
    assert sorted(pids(starts)) == list(range(1, 17))


@pytest.mark.parametrize(
    ("rest", "limits", "outcome"),
    [
        ("true", {}, "finished"),
        ("while :; do echo; sleep 0.1; done", {"timeout": 3}, "timeout"),
        ("sleep 900", {"stall": 3}, "stalled"),
    ],
)
def test_every_ending_kills_the_whole_tree(server, rest, limits, outcome):
    card = server.add(run=f"{ESCAPEE} {UNTIL_ESCAPED}; {rest}", **limits)

    assert server.ran(card)["runs"][0]["outcome"] == outcome
    assert is_dead(escapee(server, card))


def test_quiet_work_is_no_stall(server):
    busy = "timeout 5 sh -c 'while :; do echo > /dev/null; sleep 0.1; done'; true"
    assert server.settled(server.add(run=busy, stall=2))["state"] == "done"


def test_pause_proves_the_tree_dead_and_saves_its_work_before_a_resume_starts_another(server, repo):
    card = server.add(repo=repo, run=f"[ -e escapee ] && exit; {ESCAPEE} trap '' TERM; sleep 900")
    pid = escapee(server, card)
    server.api.post(f"/api/cards/{card}/pause")
    server.api.post(f"/api/cards/{card}/resume")
    found = server.settled(card)

    assert is_dead(pid)
    first, second = found["runs"]
    assert (first["outcome"], second["outcome"], found["totals"]["failures"]) == ("stopped", "finished", 0)
    assert first["ended_at"] <= second["started_at"]
    assert "escapee" in repo.files(first["head"])


def test_a_killed_supervisor_loses_its_run_and_leaves_no_process(server):
    command, gate, starts = gated(server)
    card = server.add(run=f"[ -e escapee ] || {{ {ESCAPEE} {UNTIL_ESCAPED}; }}; {command}")
    (first,) = pids(starts)
    stray = escapee(server, card)
    psutil.Process(first).parent().kill()
    pids(starts, 2)

    assert is_dead(first) and is_dead(stray)
    gate.touch()
    assert [run["outcome"] for run in server.settled(card)["runs"]] == ["lost", "finished"]


def test_a_stranger_with_the_same_pid_is_left_alone():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as stranger:
        pid, started, boot = SYSTEM.identity(stranger.pid).split()
        for other in (f"{pid} {int(started) - 1} {boot}", f"{pid} {started} another-boot"):
            process_tree.kill_strays("no-such-mark", [other])
        stranger.stdin.write(b"alive\n")
        assert stranger.stdout.readline() == b"alive\n"

        process_tree.kill_strays("no-such-mark", [f"{pid} {started} {boot}"])
        assert stranger.wait() == -signal.SIGKILL


@pytest.mark.parametrize("server_died", [False, True])
def test_down_stops_the_runs_and_the_next_up_goes_on(server, server_died):
    command, gate, starts = gated(server)
    card = server.add(run=command)
    pids(starts)
    if server_died:
        server.kill()
    server.cli("down")
    server.process.wait()
    eventually(lambda: not server.processes())

    gate.touch()
    assert [run["outcome"] for run in server.start().settled(card)["runs"]] == ["stopped", "finished"]


def test_a_run_holds_no_credentials_and_its_log_no_secrets(new_server, postgres):
    url = postgres.new_database()
    env = {
        "TILLDAWN_DB": url,
        "DATABASE_URL": url,
        "PGPASSWORD": postgres.PASSWORD,
        "MY_API_KEY": "made-up-secret",
    }
    server = new_server(env=env).start()
    split = "printf made-up-; sleep 0.2; echo secret"
    card = server.add("the prompt", run=f"env > env; cat > stdin; {split}; cat {server.home}/state/token")
    folder = Path(server.settled(card)["worktree"])

    seen = (folder / "env").read_text()
    assert all(
        part in seen for part in ("MY_API_KEY=made-up-secret", f"TILLDAWN_CARD={card}", "TILLDAWN_RUN=1")
    )
    assert postgres.PASSWORD not in seen and server.token not in seen
    assert (folder / "stdin").read_text() == "the prompt"
    shown = server.cli("logs", card).stdout + server.cli("show", card).stdout
    assert "[masked]" in shown and "made-up-secret" not in shown and server.token not in shown


def test_a_flood_of_output_keeps_its_head_and_tail(server):
    card = server.add(
        run="echo the head; head -c 40000000 /dev/zero | tr '\\0' x | fold -w 4000; echo; echo the tail"
    )
    server.settled(card)

    assert sum(file.stat().st_size for file in (server.home / "state/logs").glob("*/*")) < 13 << 20
    shown = server.cli("logs", card).stdout
    assert all(part in shown for part in ("\nthe head\n", "bytes of output were left out", "\nthe tail\n"))


def test_runs_are_not_given_to_another_board_and_need_no_program_to_be_collected(new_server, tmp_path):
    program = tmp_path / "agent"
    server = new_server(f'[agents.own]\nkind = "command"\nprogram = "{program}"\n')
    command, gate, starts = gated(server)
    program.write_text(f"#!/bin/sh\n{command}")
    program.chmod(0o755)
    card = server.start("--db", f"sqlite:///{tmp_path}/own.db").add(agent="own")
    pids(starts)
    server.kill()
    program.unlink()

    assert "own.db are still to be collected" in server.cli("up", "--port", 0, status=1).stderr
    gate.touch()
    assert [run["outcome"] for run in server.start().settled(card)["runs"]] == ["finished"]


def test_a_stop_leaves_the_whole_group_time_to_tidy_up(server):
    tidied, begun = server.folder / "tidied", server.folder / "begun"
    card = server.add(
        run=f"sh -c 'trap \"sleep 0.2; touch {tidied}\" TERM; touch {begun}; sleep 900 & wait'; true"
    )
    eventually(begun.exists)
    server.api.post(f"/api/cards/{card}/cancel")
    server.settled(card)

    assert tidied.exists()


def test_a_keep_going_run_stops_at_the_deadline_without_a_server(server, repo):
    starts = server.folder / "starts"
    card = server.add(
        repo=repo, run=f"touch work; echo $$ > {starts}; sleep 900", keep_going=True, check="true", stall=600
    )
    server.api.post("/api/shift/start", {"until": "9s"})
    (pid,) = pids(starts)
    server.kill()
    eventually(lambda: is_dead(pid))
    found = server.start().settled(card)

    assert (found["state"], found["runs"][0]["passed"]) == ("review", True)
