import asyncio
import http.server
import threading

import psutil
import pytest

from tests.support import eventually
from tests.workspaces.bay import clone, needs_events, worktree
from tilldawn.workspaces.pace import Fetching


def fetches(calls):
    return sum(call[1] == "fetch" for call in calls)


@pytest.fixture
def copy(repo):
    return clone(repo, "copy")


@needs_events
def test_each_repository_is_fetched_once_in_a_while_outside_the_gate(open_bay, repo, copy):
    bay = open_bay()
    key, _ = bay.follow(copy), bay.follow(worktree(copy, "topic"))
    bay.run(bay.git.repository_lock(copy.path / ".git").acquire())
    repo.commit({"new": "1\n"})
    assert [fetches(bay.settle(after=seconds)) for seconds in (9, 1, 170, 10)] == [0, 1, 0, 1]
    assert (bay.store.get(key).behind, bay.store.get(key).fetch_error) == (1, None)


def test_it_can_be_switched_off(bay, copy):
    bay.read(copy)
    assert fetches(bay.settle(after=3600)) == 0


def test_the_users_own_branches_and_tags_are_never_touched(open_bay, repo, copy):
    copy.git("config", "--add", "remote.origin.fetch", "+refs/heads/*:refs/heads/theirs/*")
    copy.git("config", "fetch.pruneTags", "true")
    copy.git("branch", "theirs/mine")
    copy.git("tag", "mine")
    own, head = copy.git("show-ref", "--heads", "--tags"), repo.commit({"new": "1\n"})
    bay = open_bay()
    bay.follow(copy)
    bay.settle(after=10)
    assert (copy.git("rev-parse", "origin/main"), copy.git("show-ref", "--heads", "--tags")) == (head, own)


def test_at_most_two_run_at_once(open_bay, repo):
    bay = open_bay()
    for number in range(4):
        bay.follow(clone(repo, f"copy{number}"))
    bay.settle()
    bay.clock.advance(10)

    async def start():
        await bay.engine.step()
        return len(bay.engine._fetcher.chores)

    assert bay.run(start()) == 2
    bay.settle()
    assert fetches(bay.git.calls) == 4


@pytest.fixture
def login_wall():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_never_prompts_and_the_failure_shows(open_bay, repo, copy, login_wall, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    ask, asked = tmp_path / "ask", tmp_path / "asked"
    ask.write_text(f"#!/bin/sh\ntouch {asked}\n")
    ask.chmod(0o755)
    copy.git("config", "core.askPass", ask)
    copy.git("remote", "set-url", "origin", f"http://secret-token@{login_wall}/shop.git")
    bay = open_bay()
    key = bay.follow(copy)
    bay.settle(after=10)
    assert "terminal prompts disabled" in bay.store.get(key).fetch_error
    assert "fetch_error" in bay.notices[-1].json
    assert not any("secret" in notice.json for notice in bay.notices)
    assert not asked.exists()
    copy.git("fetch", check=False)
    assert asked.exists()

    copy.git("remote", "set-url", "origin", repo)
    assert [fetches(bay.settle(after=seconds)) for seconds in (200, 200)] == [0, 1]
    assert bay.store.get(key).fetch_error is None


@pytest.fixture
def stuck(repo, copy, tmp_path):
    """The remote sends half a pack and then hangs, deaf to SIGTERM. Returns its pid file."""
    repo.commit({f"file{number}": f"{number**99}\n" for number in range(400)})
    hook, pid = tmp_path / "half", tmp_path / "pid"
    hook.write_text(f'#!/bin/sh\ntrap "" TERM\necho $$ >{pid}\n"$@" | head -c 20000\nexec sleep 600\n')
    hook.chmod(0o755)
    copy.git("config", "remote.origin.uploadpack", f"git -c uploadpack.packObjectsHook={hook} upload-pack")
    return pid


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_fetch_that_is_cut_off_leaves_no_process_and_no_pack(open_bay, copy, stuck):
    packs = copy.path / ".git/objects/pack"
    (packs / "tmp_pack_of_the_user").touch()
    bay = open_bay(fetch_timeout=300)
    bay.follow(copy)
    bay.clock.advance(10)

    async def cut_off():
        await bay.engine.step()
        await asyncio.to_thread(eventually, lambda: len(list(packs.glob("tmp_*"))) == 2)
        await bay.engine.close()

    bay.run(cut_off())
    assert [pack.name for pack in packs.glob("tmp_*")] == ["tmp_pack_of_the_user"]
    eventually(lambda: has_ended(int(stuck.read_text())))


def test_a_fetch_that_times_out_says_so_and_gets_longer_next_time(open_bay, copy, stuck):
    bay = open_bay(fetch_timeout=0.3)
    key = bay.follow(copy)
    bay.settle(after=10)
    assert bay.store.get(key).fetch_error == "git fetch did not finish within 0.3 s"
    bay.settle(after=360)
    assert bay.store.get(key).fetch_error == "git fetch did not finish within 0.6 s"
    assert list((copy.path / ".git/objects/pack").glob("tmp_*")) == []


def test_waits_and_timeouts_double_up_to_a_limit():
    fetching, seen = Fetching(due=0, every=180, first_timeout=30), []
    for _ in range(6):
        fetching.timed_out(0, "slow")
        seen.append((fetching.due, fetching.timeout))
    assert seen == [(360, 60), (720, 120), (1440, 240), (2880, 480), (3600, 600), (3600, 600)]
    fetching.succeeded(0)
    assert (fetching.due, fetching.timeout, fetching.error) == (180, 30, None)
