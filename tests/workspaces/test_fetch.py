import asyncio
import http.server
import threading

import psutil
import pytest

from tests.support import eventually
from tests.workspaces.harness import clone, needs_events, worktree
from tilldawn.workspaces.pace import FetchSchedule


def fetches(calls):
    return sum(call[1] == "fetch" for call in calls)


@pytest.fixture
def copy(repo):
    return clone(repo, "copy")


@needs_events
def test_each_repository_is_fetched_once_in_a_while_outside_the_repository_lock(new_harness, repo, copy):
    harness = new_harness()
    key, _ = harness.follow(copy), harness.follow(worktree(copy, "topic"))
    harness.run(harness.git.repository_lock(copy.path / ".git").acquire())
    repo.commit({"new": "1\n"})
    assert [fetches(harness.settle(after=seconds)) for seconds in (9, 1, 170, 10)] == [0, 1, 0, 1]
    assert (harness.store.get(key).behind, harness.store.get(key).fetch_error) == (1, None)


def test_it_can_be_switched_off(harness, copy):
    harness.read(copy)
    assert fetches(harness.settle(after=3600)) == 0


def test_the_users_own_branches_and_tags_are_never_touched(new_harness, repo, copy):
    copy.git("config", "--add", "remote.origin.fetch", "+refs/heads/*:refs/heads/theirs/*")
    copy.git("config", "fetch.pruneTags", "true")
    copy.git("branch", "theirs/mine")
    copy.git("tag", "mine")
    own, head = copy.git("show-ref", "--heads", "--tags"), repo.commit({"new": "1\n"})
    harness = new_harness()
    harness.follow(copy)
    harness.settle(after=10)
    assert (copy.git("rev-parse", "origin/main"), copy.git("show-ref", "--heads", "--tags")) == (head, own)


@pytest.mark.parametrize("setting", [None, "false"])
def test_force_with_lease_still_protects_a_colleagues_commit(new_harness, repo, copy, setting):
    if setting:
        copy.git("config", "push.useForceIfIncludes", setting)
    theirs, harness = repo.commit({"theirs": ""}), new_harness()
    repo.git("switch", "-q", "--detach")
    harness.follow(copy)
    harness.settle(after=10)
    mine = copy.commit({"mine": ""})

    assert copy.git("rev-parse", "origin/main") == theirs
    copy.git("push", "-q", "--force-with-lease", check=False)
    assert repo.git("rev-parse", "main") == (mine if setting else theirs)


def test_at_most_two_run_at_once(new_harness, repo):
    harness = new_harness()
    for number in range(4):
        harness.follow(clone(repo, f"copy{number}"))
    harness.settle()
    harness.clock.advance(10)

    async def start():
        await harness.engine.step()
        return len(harness.engine._fetcher.tasks)

    assert harness.run(start()) == 2
    harness.settle()
    assert fetches(harness.git.calls) == 4


@pytest.fixture
def password_prompt_url():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_never_prompts_and_the_failure_shows(
    new_harness, repo, copy, password_prompt_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("no_proxy", "*")
    ask, asked = tmp_path / "ask", tmp_path / "asked"
    ask.write_text(f"#!/bin/sh\ntouch {asked}\n")
    ask.chmod(0o755)
    copy.git("config", "core.askPass", ask)
    copy.git("remote", "set-url", "origin", f"http://secret-token@{password_prompt_url}/shop.git")
    harness = new_harness()
    key = harness.follow(copy)
    harness.settle(after=10)
    assert "terminal prompts disabled" in harness.store.get(key).fetch_error
    assert "fetch_error" in harness.notices[-1].json
    assert not any("secret" in notice.json for notice in harness.notices)
    assert not asked.exists()
    copy.git("fetch", check=False)
    assert asked.exists()

    copy.git("remote", "set-url", "origin", repo)
    assert [fetches(harness.settle(after=seconds)) for seconds in (200, 200)] == [0, 1]
    assert harness.store.get(key).fetch_error is None


@pytest.fixture
def stuck(repo, copy, tmp_path):
    """The remote sends half a pack and then hangs, ignoring SIGTERM. Returns its pid file."""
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


def test_a_fetch_that_is_cut_off_leaves_no_process_and_no_pack(new_harness, copy, stuck):
    packs = copy.path / ".git/objects/pack"
    (packs / "tmp_pack_of_the_user").touch()
    harness = new_harness(fetch_timeout=300)
    harness.follow(copy)
    harness.clock.advance(10)

    async def cut_off():
        await harness.engine.step()
        await asyncio.to_thread(eventually, lambda: len(list(packs.glob("tmp_*"))) == 2)
        await harness.engine.close()

    harness.run(cut_off())
    assert [pack.name for pack in packs.glob("tmp_*")] == ["tmp_pack_of_the_user"]
    eventually(lambda: has_ended(int(stuck.read_text())))


def test_a_fetch_that_times_out_says_so_and_gets_longer_next_time(new_harness, copy, stuck):
    harness = new_harness(fetch_timeout=0.3)
    key = harness.follow(copy)
    harness.settle(after=10)
    assert harness.store.get(key).fetch_error == "git fetch did not finish within 0.3 s"
    harness.settle(after=360)
    assert harness.store.get(key).fetch_error == "git fetch did not finish within 0.6 s"
    assert list((copy.path / ".git/objects/pack").glob("tmp_*")) == []


def test_waits_and_timeouts_double_up_to_a_limit():
    fetching, seen = FetchSchedule(due=0, every=180, first_timeout=30), []
    for _ in range(6):
        fetching.timed_out(0, "slow")
        seen.append((fetching.due, fetching.timeout))
    assert seen == [(360, 60), (720, 120), (1440, 240), (2880, 480), (3600, 600), (3600, 600)]
    fetching.succeeded(0)
    assert (fetching.due, fetching.timeout, fetching.error) == (180, 30, None)
