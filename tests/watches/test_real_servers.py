"""Watches in real server processes, used as people use them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import eventually
from tests.watches.site import atom
from tests.watches.watching import CONFIG
from tilldawn.triggers.watches.poller import MAX_ACTIVE


def add(server, url):
    body = {"url": url, "fetch_timeout": 60, "card": {"prompt": "x", "run": ":"}}
    return server.api.post("/api/watches", body)["id"]


def statuses(server, watch):
    return [poll["status"] for poll in server.api.each(f"/api/watches/{watch}/polls")]


@pytest.mark.contract
def test_from_a_release_to_finished_work(new_server, db_url, site, repo, tmp_path):
    server = new_server(CONFIG).start("--db", db_url)
    site["/feed"] = atom("v1")
    work = 'cat > prompt.txt; cp "$TILLDAWN_ATTACHMENTS/change.diff" .'
    options = ("--run", work, "--check", "grep -q v2 change.diff", "--name", "releases")
    server.cli("watch", "add", site.url("/feed"), "Upgrade us", *options, cwd=repo)
    eventually(lambda: statuses(server, 1) == ["baseline"])
    trap = tmp_path / "trap"
    site["/feed"] = atom(("v2", f"$(touch {trap}) `touch {trap}` [red]"), "v1")

    card = server.settled(server.json("watch", "poll", "releases")["card"])

    assert (card["state"], card["title"], card["runs"][0]["outcome"]) == ("review", "Upgrade us", "finished")
    with open(f"{card['worktree']}/prompt.txt") as prompt:
        assert f"+v2\n+$(touch {trap})" in prompt.read()
    assert not trap.exists()
    assert f"`touch {trap}` [red]" in server.cli("watch", "show", "releases").stdout
    assert "Traceback" not in server.log


@pytest.mark.postgres
def test_two_servers_make_one_poll_and_one_card(new_server, db_url, site):
    first, second = (new_server(CONFIG).start("--db", db_url, "--slots", 0) for _ in range(2))
    paths = [f"/{number}" for number in range(60)]
    site.pages = dict.fromkeys(paths, "old")
    watches = [add(first, site.url(path)) for path in paths]
    eventually(lambda: first.api.get("/api/watches/metrics")["polls_24h"]["baseline"] == 60)
    site.pages = dict.fromkeys([*paths, "/a", "/b"], site.gated("new"))

    # Adding a watch wakes that server, so both reach for the sixty while they are due.
    with ThreadPoolExecutor() as threads:
        made_due = threads.submit(first.api.post, "/api/watches/poll")
        add(second, site.url("/a"))
        made_due.result()
    add(second, site.url("/b"))
    eventually(lambda: {"/a", "/b"} <= {request.path for request in site.requests})
    site.opened.set()
    eventually(lambda: not first.api.get("/api/watches/metrics")["due"])

    assert all(statuses(second, watch) == ["baseline", "changed"] for watch in watches)
    assert sorted(request.path for request in site.requests if request.path in paths) == sorted(paths * 2)
    assert len(list(first.api.each("/api/cards"))) == 60


def test_a_hanging_site_holds_up_no_other_and_a_killed_server_loses_no_poll(new_server, site):
    server = new_server(CONFIG).start()
    site["/slow"], site["/quick"] = site.gated("slow"), "quick"
    slow = add(server, site.url("/slow"))
    eventually(lambda: site.requests)

    quick = add(server, site.url("/quick"))
    eventually(lambda: statuses(server, quick) == ["baseline"])
    assert statuses(server, slow) == []

    server.kill()
    server.start()
    eventually(lambda: len(site.requests) == 3)
    with ThreadPoolExecutor() as threads:
        asked = threads.submit(server.api.post, f"/api/watches/{slow}/poll")
        site.opened.set()
        assert asked.result()["status"] == "unchanged"
    assert statuses(server, slow) == ["baseline", "unchanged"]


def test_the_commands(new_server, site, tmp_path):
    server = new_server(CONFIG).start()
    site["/"] = lambda _: f"<p>Release 1<p>Visitor {len(site.requests)}"
    (secrets := tmp_path / "headers").write_text("X-Key: hush\r\n")

    def watch(*args, **options):
        done = server.cli("watch", *args, **options)
        return done.stdout + done.stderr

    assert "-Visitor 1\n+Visitor 2" in watch("try", site.url(), "--header", f"@{secrets}")
    assert site.requests[0].headers["X-Key"] == "hush"
    assert "404 Not Found" in watch("try", site.url("/gone"), status=1)
    card = ("--no-repo", "--run", ":", "--check", "true")
    assert "`allow`" in watch("add", site.url(host="127.0.0.2"), "x", *card, status=1)

    watch(
        "add", site.url(), "x", *card, "--name", "news", "--select", "p", "--ignore", r"\d+$", "--follow-up"
    )
    edited = server.json("watch", "edit", "news", "--every", "2h", "--select", "", "--check", "")
    assert (edited["every"], edited["select"], edited["follow_up"]) == (7200, None, True)
    assert edited["card"] == {"prompt": "x", "run": ":", "project": "default"}
    assert "is paused" in watch("pause", "news")
    assert watch("ls").splitlines()[1].split()[:5] == ["1", "news", "default", "paused", "2h"]
    assert "has ended" in watch("end", "1")
    assert "no watches" in watch("ls")
    assert "no watch named 'olds'" in watch("show", "olds", status=1)


def test_more_stalled_sites_than_slots_hold_up_no_other(new_server, site):
    server = new_server(CONFIG).start()
    site["/slow"], site["/quick"] = site.gated("slow"), "quick"
    silent = {"url": site.url("/slow"), "fetch_timeout": 60, "card": {"prompt": "x", "run": ":"}}
    server.api.post("/api/watches", [silent] * (MAX_ACTIVE + 10))

    quick = add(server, site.url("/quick"))

    eventually(lambda: statuses(server, quick) == ["baseline"])
    assert sum(server.api.get("/api/watches/metrics")["polls_24h"].values()) == 1
