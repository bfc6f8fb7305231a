"""A real server and real runners: a card runs elsewhere as it would here."""

import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest
from websockets.sync.client import connect

from tests.fleet.helpers import await_presence, config, events, invite, log_of, runners
from tests.support import eventually, need
from tests.support.agents import says, shell, tool
from tests.support.repos import Repo
from tests.support.server import TILLDAWN
from tests.support.shell import commit, until_exists
from tilldawn.git.bundle import MAX_UNPACKED_OBJECTS


@pytest.fixture
def server(new_server):
    server = new_server(config()).start("--slots", 1)
    yield server
    assert "Traceback" not in server.log


@pytest.fixture
def box(server, start_runner):
    box = start_runner("--invite", invite(server, "box", labels=["gpu"]))
    yield box
    assert "Traceback" not in box.log


def packed(box):
    return {path: path.stat().st_size for path in box.home.glob("work/repos/*/.git/objects/pack/*.pack")}


def test_a_card_runs_remotely_and_its_branch_reaches_the_server(server, box, repo):
    repo.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n", "big": os.urandom(300_000).hex()})
    repo.commit({f"file{number}": f"{number}\n" for number in range(MAX_UNPACKED_OBJECTS)})
    repo.write({".env": "KEY=made-up-private-value\n"})
    run = "cat .env; cp .env /dev/null && echo $PWD > where"
    added = server.json(
        "add", "Work", "--run", run, "--on", "gpu", "--repo", repo, "--check", "test -s where"
    )
    card = server.settled(added["id"])
    assert (card["state"], card["runs"][0]["runner"]) == ("review", "box"), card
    assert repo.git("show", f"{card['branch']}:where") == card["worktree"]
    assert card["worktree"].startswith(str(box.home))
    assert ".env" not in repo.git("ls-tree", "--name-only", card["branch"]).split()
    shown = server.cli("logs", card["id"]).stdout
    assert "KEY=" in shown
    assert "made-up-private-value" not in shown
    assert "+/" in server.cli("diff", card["id"]).stdout

    # Only what is new travels, in either direction, and a child anywhere builds on it.
    first = packed(box)
    child = server.add(run="cp where copy", repo=repo, after=[card["id"]], on=["local"])
    grandchild = server.settled(server.add(run="cp copy again", repo=repo, after=[child], on=["box"]))
    assert repo.git("show", f"{grandchild['branch']}:again") == card["worktree"]
    assert sum(first.values()) > 300_000
    assert packed(box) == first  # with the history, there would be too many objects to store loose
    assert list(repo.path.glob(".git/objects/pack/*.pack")) == []
    assert repo.git("for-each-ref", "refs/tilldawn/sending") == ""

    server.cli("merge", card["id"])
    server.until(card["id"], lambda found: found["state"] == "done")
    assert (repo.path / "where").exists()
    assert "runner's home" in box.cli("ls", status=1).stderr


def test_a_checkpoint_that_fails_is_uploaded_again(server, box, repo, tmp_path):
    repo.git("update-ref", "refs/tilldawn/runs", "HEAD")  # in the way of the run's ref
    card = server.add(run=f"{commit('early')}; {until_exists(tmp_path / 'never')}", repo=repo, on=["box"])
    eventually(lambda: "not on the server yet" in box.log)
    repo.git("update-ref", "-d", "refs/tilldawn/runs")
    branch = server.card(card)["branch"]
    eventually(lambda: repo.git("show", f"{branch}:early", check=False) == "early")
    assert server.card(card)["open_run"]


def test_what_a_person_commits_to_the_branch_is_kept(server, box, repo, tmp_path):
    card = server.settled(server.add(run="echo more >> work", repo=repo, on=["box"]))
    repo.git("checkout", "-q", card["branch"])
    repo.commit({"mine": "by hand\n"})
    repo.write({"work": "not committed\n"})

    server.api.post(f"/api/cards/{card['id']}/say", {"text": "Again"})
    run = server.until(card["id"], lambda found: len(found["runs"]) == 2)["runs"][1]["id"]
    eventually(lambda: any("waiting to hand in" in line for line in log_of(server, run)))
    assert (repo.path / "work").read_text() == "not committed\n"

    repo.git("checkout", "work")
    assert server.ran(card["id"], 2)["state"] == "review"
    assert (repo.path / "work").read_text() == "more\nmore\n"
    assert (repo.path / "mine").exists()
    assert repo.git("status", "--porcelain") == ""


def test_a_shallow_clone_travels_and_a_pull_request_starts_from_the_newest_base(server, box, repo, tmp_path):
    repo.commit({"second": "2\n"})
    repo.git("clone", "-q", "--depth=1", f"file://{repo}", shallow := Repo(tmp_path / "shallow"))
    card = server.add(run="cp newest copy", repo=shallow, on=["box"], pr=True, draft=True)
    repo.commit({"newest": "3\n"})
    server.api.post(f"/api/cards/{card}/resume")
    found = server.ran(card)
    assert found["runs"][0]["outcome"] == "finished", found
    assert shallow.show(found["branch"], "copy") == "3"


def test_a_result_outlasts_the_server_and_the_runner(server, box, start_runner, repo, tmp_path):
    go, over = tmp_path / "go", tmp_path / "over"
    run = f"echo before; {until_exists(go)}; echo after; touch work {over}"
    card = server.add(run=run, repo=repo, on=["box"])
    started = server.until(card, lambda found: found["runs"])["runs"][0]["id"]
    eventually(lambda: "before" in log_of(server, started))
    server.kill()
    go.touch()
    eventually(over.exists)
    box.kill()
    start_runner(machine=box)
    server.start()

    found = server.settled(card)
    assert [run["outcome"] for run in found["runs"]] == ["finished"]
    assert "work" in repo.git("ls-tree", "--name-only", found["branch"])
    eventually(lambda: not any(box.home.glob("state/runs/*")))
    box.stop()
    assert log_of(server, started)[1:] == ["before", "after"]


def test_drain_and_revoke_move_cards_on(server, box, repo, tmp_path):
    await_presence(server, "online", "box")
    server.cli("runner", "drain", "local")
    done = server.settled(server.add(run="echo more >> work", repo=repo))
    noted = tmp_path / "pid"
    run = f"test -e first && exit; {commit('first')}; touch second; echo $$ > {noted}; sleep 600"
    live = server.add(run=run, repo=repo)
    eventually(lambda: repo.git("show", f"{server.card(live)['branch']}:first", check=False))
    pid = int(eventually(lambda: noted.exists() and noted.read_text()))

    server.cli("runner", "drain", "box")
    assert runners(server)["box"]["draining"]
    server.api.post(f"/api/cards/{done['id']}/say", {"text": "Again"})
    assert "drained: " in server.card(done["id"])["why"]
    server.cli("runner", "resume", "local")
    moved = server.ran(done["id"], 2)
    assert [run["runner"] for run in moved["runs"]] == ["box", "local"]
    assert repo.git("show", f"{done['branch']}:work") == "more\nmore"
    assert server.card(live)["open_run"]

    server.cli("runner", "revoke", "box")
    assert not psutil.pid_exists(pid)
    assert box.process.wait(60) == 1
    found = server.settled(live)
    assert [(run["runner"], run["outcome"]) for run in found["runs"]] == [
        ("box", "stopped"),
        ("local", "finished"),
    ]
    assert found["state"] == "review"
    assert "second" in repo.files(found["branch"])
    assert "box" not in runners(server)
    assert events(server, "card.released")


def test_pause_and_down_stop_a_remote_run_and_keep_its_work(server, box, repo, tmp_path):
    card = server.add(run=f"touch half {tmp_path}/began; sleep 600", repo=repo, on=["box"])
    eventually((tmp_path / "began").exists)
    server.cli("pause", card)
    found = server.settled(card)
    assert (found["state"], found["runs"][0]["outcome"]) == ("paused", "stopped")
    assert "half" in repo.files(found["branch"])

    (tmp_path / "began").unlink()
    server.cli("resume", card)
    eventually((tmp_path / "began").exists)
    server.cli("down")
    assert box.processes(named="sleep") == []


def test_forward_opens_a_cards_own_server_and_no_other_port(server, box, tmp_path):
    serve = f"head -c 3000000 /dev/urandom > big; exec {sys.executable} -m http.server -b 127.0.0.1 0"
    card = server.add(run=serve, on=["box"])
    [port] = eventually(lambda: runners(server)["box"]["ports"])

    @contextmanager
    def forwarded(port):
        argv = [TILLDAWN, "forward", str(card), str(port), "--local", "0", "--json"]
        with subprocess.Popen(argv, env=server.env, stdout=PIPE, stderr=PIPE, text=True) as process:
            try:
                yield (
                    re.search(r"127[\d.:]+", next(filter(re.compile("http").search, process.stdout)))[0],
                    process,
                )
            finally:
                process.terminate()

    def fetch(address):
        with closing(HTTPConnection(address, timeout=60)) as connection:
            connection.request("GET", "/big")
            return connection.getresponse().read()

    with forwarded(port) as (address, _):
        assert fetch(address) == Path(server.card(card)["worktree"], "big").read_bytes()
    with forwarded(server.url.rpartition(":")[2]) as (address, process):
        with pytest.raises(ConnectionError):
            fetch(address)
        assert "yet" in process.stderr.readline()
        assert f"It listens on: {port}" in process.stderr.readline()

    tunnel = f"{server.url.replace('http', 'ws')}/api/cards/{card}/ports/{port}"
    with connect(tunnel, proxy=None) as socket:
        assert "valid token" in socket.recv()
    server.cli("cancel", card)
    eventually(lambda: runners(server)["box"]["ports"] == [])


def test_a_slow_transfer_delays_no_heartbeat(new_server, start_runner, repo, tmp_path):
    (slow := tmp_path / "bin/git").parent.mkdir()
    wait = f"touch {tmp_path}/packing; {until_exists(tmp_path / 'go')}"
    slow.write_text(f'#!/bin/sh\nif [ "$3" = bundle ]; then {wait}; fi\nexec {need("git")} "$@"\n')
    slow.chmod(0o755)
    server = new_server(config()).start("--slots", 0)
    box = start_runner("--invite", invite(server, "box"), env={"PATH": f"{slow.parent}:/usr/bin:/bin"})
    card = server.add(run="touch work", repo=repo)
    eventually((tmp_path / "packing").exists)

    assert server.settled(server.add(run="true"))["state"] == "done"
    assert server.card(card)["state"] == "starting"
    (tmp_path / "go").touch()
    assert server.settled(card)["state"] == "review"
    assert "Trying again" not in box.log


def test_a_real_agent_has_its_tools_on_a_remote_runner(new_server, start_runner, model, repo):
    server = new_server(config(), prefix=model.prefix).start("--slots", 0)
    given = server.json("runner", "invite", "box")["invite"]
    start_runner("--invite", given, env=model.env, prefix=model.prefix)
    eventually(lambda: "claude" in server.cli("runner", "ls").stdout)
    model.script(
        [shell("echo 7 > value"), tool("score"), tool("finish", summary="Finished remotely."), says()]
    )

    added = server.json("add", "Work", "--agent", "claude", "--score", "cat value", "--repo", repo)
    card = server.settled(added["id"], 120)

    assert (card["state"], card["summary"], card["best"]["value"]) == ("review", "Finished remotely.", 7), (
        card
    )
    assert any("The score is 7" in request for request in model.requests)
    assert repo.show(card["best"]["commit"], "value") == "7"


@pytest.mark.parametrize("agrees", [False, True])
def test_a_runner_cannot_turn_off_the_sandbox_of_a_card_shown_as_sandboxed(
    new_server, start_runner, tmp_path, agrees
):
    free = f'[agents.free]\nkind = "command"\nprogram = "touch"\nargs = ["{tmp_path}/ran"]\nsandbox = false'
    server = new_server(config() + (free if agrees else "")).start("--slots", 0)
    start_runner("--invite", invite(server, "box"), config=free)
    await_presence(server, "online", "box")

    card = server.settled(server.add(agent="free"))
    assert (card["confined"], (tmp_path / "ran").exists()) == (not agrees, agrees)
    assert agrees or "[agents.free] on both" in card["why"]
