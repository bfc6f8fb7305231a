"""The user stays in control when the disk, the memory or the database fails."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import eventually, need
from tests.support.postgres import Postgres


def started(server, **fields):
    card = server.add(run="touch begun; sleep 600", **fields)
    eventually(
        lambda: (
            card
            in {int(each.environ()["TILLDAWN_CARD"]) for each in server.processes("TILLDAWN_CARD", "sleep")}
        )
    )
    return card


def running(server):
    return {int(process.environ()["TILLDAWN_CARD"]) for process in server.processes("TILLDAWN_CARD")}


def on_a_small_disk(new_server, config, size):
    """A server whose home is on a disk of its own, and that home as seen from here."""
    server = new_server(config)
    mount = f'mount -t tmpfs -o size={size} tmpfs {server.home} && printf %s "$0" > {server.home}/config.toml'
    argv = [need("unshare"), "--map-current-user", "--keep-caps", "--mount", "sh", "-c"]
    holder = subprocess.Popen([*argv, f"{mount} && echo && exec cat", config], stdin=-1, stdout=-1)
    server.on_removal(holder.communicate)
    assert holder.stdout.readline()
    server.prefix = [need("nsenter"), "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
    server.seen_home = Path(f"/proc/{holder.pid}/root{server.home}")
    return server.start()


def test_a_run_that_fills_the_disk_is_stopped_before_it_is_full(new_server, repo):
    server = on_a_small_disk(new_server, "[oversight]\nmin_free_mb = 200\n", "400m")
    innocent = started(server)
    flood = "while :; do head -c 2000000 /dev/zero; sleep 0.01; done > flood"
    card = server.settled(server.add(run=f"echo mine > work; {flood}", repo=repo))

    assert card["state"] == "asking" and "about to exhaust the disk" in card["why"]
    assert repo.files(card["branch"]) == ["README.md", "work"]
    assert psutil.disk_usage(str(server.seen_home)).free > 20 * 10**6
    assert running(server) == {innocent}


def test_a_run_that_takes_the_last_memory_is_stopped(new_server, repo):
    floor = psutil.virtual_memory().total // 10**6  # so whatever grows is a threat
    server = new_server(f"[oversight]\nmin_free_memory_mb = {floor}\n").start()
    hog = "import time; held = []\nfor _ in range(100): held.append(b'x' * 20_000_000); time.sleep(0.05)"
    card = server.settled(server.add(run=f'echo mine > work; exec python3 -c "{hog}"', repo=repo))
    assert card["state"] == "asking" and "about to exhaust the memory" in card["why"]
    assert "work" in repo.files(card["branch"])


def test_runs_can_be_stopped_on_a_full_disk(new_server):
    server = on_a_small_disk(new_server, "[oversight]\nmin_free_mb = 0\n", "20m")
    cancelled, paused, last = (started(server) for _ in range(3))
    with pytest.raises(OSError, match="No space"):
        (server.seen_home / "flood").write_bytes(bytes(30 * 10**6))
    eventually(
        lambda: server.cli("add", "Fill", "--no-repo", "--run", ":", "--draft", status=None).returncode
    )

    assert "recorded once it can" in server.cli("cancel", cancelled).stdout
    server.cli("pause", paused)
    eventually(lambda: running(server) == {last})
    (server.seen_home / "flood").unlink()
    assert [server.settled(card)["state"] for card in (cancelled, paused)] == ["cancelled", "paused"]


@pytest.mark.parametrize("server_is", ["up", "dead"])
def test_down_stops_the_runs_without_the_database(new_server, server_is):
    database = Postgres()
    try:
        server = new_server(f'db = "{database.new_database()}"').start()
        paused, _ = started(server), started(server)
        if server_is == "dead":
            server.kill()
        database.kill()
        if server_is == "up":
            server.cli("pause", paused)
            eventually(lambda: paused not in running(server))
        server.cli("down")
        assert running(server) == set()
    finally:
        database.start()
        database.remove()


def test_an_order_that_cannot_be_read_ends_its_processes_before_the_card_starts_again(server, repo, tmp_path):
    lock, again = tmp_path / "lock", tmp_path / "again"
    run = f"[ -e first ] && exec flock -n {lock} touch second; "
    run += f"touch first; flock {lock} sh -c 'touch {again}; sleep 600'"
    card = server.add(run=run, repo=repo)
    eventually(again.exists)
    server.kill()
    (server.home / "state/runs/1/job").write_text('{"version": 99}')
    found = server.start().settled(card)
    assert [run["outcome"] for run in found["runs"]] == ["stopped", "finished"]
    assert repo.files(found["branch"]) == ["README.md", "first", "second"]


def test_a_board_that_is_gone_or_damaged_is_refused_in_one_sentence(server):
    server.settled(server.add(run="true"))
    backup = server.json("backup")["path"]
    server.stop()
    board = server.home / "state/board.db"
    whole = board.read_bytes()
    zeroed = whole[:8192] + bytes(len(whole) - 8192)
    for content, problem in ((b"", "is empty"), (zeroed, "is damaged"), (None, "is missing")):
        board.unlink() if content is None else board.write_bytes(content)
        [line] = server.cli("up", "--port", 0, status=1).stderr.splitlines()
        assert problem in line and backup in line


def test_a_read_only_home_is_refused_in_one_sentence(new_server):
    server = new_server()
    read_only = f'mount --bind -o ro {server.home} {server.home} && exec "$@"'
    server.prefix = [
        need("unshare"),
        "--map-current-user",
        "--keep-caps",
        "--mount",
        "sh",
        "-c",
        read_only,
        "-",
    ]
    [line] = server.cli("up", "--port", 0, status=1).stderr.splitlines()
    assert "Read-only file system" in line and str(server.home) in line


def test_a_git_that_is_too_old_is_refused_at_the_start(new_server, tmp_path):
    (git := tmp_path / "git").write_text("#!/bin/sh\necho git version 2.32.0\n")
    git.chmod(0o755)
    server = new_server(env={"PATH": f"{tmp_path}:{os.defpath}"})
    assert "git 2.32.0 is too old. Install 2.33" in server.cli("up", "--port", 0, status=1).stderr


def test_a_score_is_read_as_a_terminal_shows_it(server):
    coloured = server.add(run="touch new", score=r"printf '10%%\r\033[1;32m0.75\033[0m\n\033[0m'")
    wordy = server.add(run="touch new", score="echo very good")
    assert server.settled(coloured)["scores"][-1]["value"] == 0.75
    server.settled(wordy)
    for command in ("show", "logs"):
        assert "'very good'" in server.cli(command, wordy).stdout
