"""What release 0.1.0 has made and left running goes on under this code."""

import subprocess
from pathlib import Path

import pytest

from tests.fleet.helpers import config, invite, log_of, runners
from tests.support import eventually
from tests.support.agents import shell
from tests.support.shell import until_exists

RELEASE = "111bce8"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which `tilldawn` is that release."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        ["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs a clone with the project's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder / "src")}


def upgrade(machine):
    machine.stop()
    del machine.env["PYTHONPATH"]
    return machine


def one_at_a_time(folder, name):
    """A command that fails if it is still running from an earlier start, and waits for the file `go`."""
    work = f"echo run >> {name}; touch {folder}/{name}; {until_exists(folder / 'go')}"
    return f"flock -n {folder}/{name}.lock sh -c '{work}'"


def is_whole(old, new):
    if isinstance(old, dict):
        return all(is_whole(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_whole, old, new))
    return old == new


@pytest.mark.contract
def test_a_home_with_live_runs_a_remote_runner_and_a_backup(new_server, released, repo, tmp_path, db_url):
    db = ["--db", fresh(db_url)] if db_url.startswith("postgres") else []
    server = new_server(config(), env=released).start("--slots", 4, *db)
    box = new_server(env=released).launch("runner", "up", "--invite", invite(server, "box"))
    reviewed = server.settled(server.add(run="echo hello | tee done", repo=repo, check="true", on=["local"]))
    tripped = server.settled(server.add(run="no-such-program", on=["local"]))
    schedule = server.api.post("/api/schedules", {"cron": "@yearly", "shift": {"until": "900"}})
    template = server.api.post("/api/schedules", {"cron": "@yearly", "card": {"prompt": "Tidy", "run": ":"}})
    live = {on: server.add(run=one_at_a_time(tmp_path, on), repo=repo, on=[on]) for on in ("local", "box")}
    for on, card in live.items():
        eventually((tmp_path / on).exists)
        server.until(card, lambda card: card["worktree"])
    backup = server.json("backup", *db)["path"]

    upgrade(server).start()
    eventually(lambda: "runner_outdated" in [alert["kind"] for alert in server.api.each("/api/alerts")])
    waiting = server.add(run="touch new", repo=repo, on=["box"])
    assert "upgrade" in server.card(waiting)["why"]
    assert runners(server)["box"]["needs_upgrade"]
    for card in (reviewed, tripped):
        assert is_whole(card, server.card(card["id"]))
    assert "hello" in log_of(server, reviewed["runs"][0]["id"])
    assert server.api.get(f"/api/schedules/{schedule['id']}")["shift"]["until"] == "900s"
    assert is_whole(template, server.api.get(f"/api/schedules/{template['id']}"))

    upgrade(box).launch("runner", "up")
    for card in live.values():
        server.ran(card)
    (tmp_path / "go").touch()
    for on, card in live.items():
        found = server.settled(card)
        assert [run["outcome"] for run in found["runs"]] == ["stopped", "finished"]
        assert repo.show(found["branch"], on) == "run\nrun"
    assert server.settled(waiting)["state"] == "review"
    server.cli("merge", reviewed["id"])
    assert server.json("audit")["ok"] and "Traceback" not in server.log + box.log

    restored = new_server()
    restored.cli("restore", backup)
    server.stop()
    assert is_whole(tripped, restored.start("--slots", 0).card(tripped["id"]))


def fresh(url):
    """Empties the database, which has this version's tables."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as db:
        db.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


def test_a_session_its_cost_and_a_hold_carry_over(new_server, released, model, repo):
    server = new_server(env=model.env | released, prefix=model.prefix).start()
    model.script(
        {"Limited": [{"fail": "limit"}], "": [shell("touch one"), {"say": "Done."}, shell("touch two")]}
    )
    server.api.post("/api/shift/start", {"until": "1h", "budget_usd": 5})
    card = server.settled(server.add(agent="claude", repo=repo))["id"]
    held = server.ran(server.add("Limited", agent="codex"))
    before = server.json("report")

    after = upgrade(server).start().json("report")
    assert (after["tokens"], after["cost_usd"]) == (before["tokens"], before["cost_usd"]) == (2500, 0.01008)
    assert server.card(held["id"])["not_before"] == held["not_before"]
    server.cli("say", card, "More")
    found = server.settled(card)
    assert (repo.files(found["branch"]), found["runs"][1]["cost_usd"]) == (
        ["README.md", "one", "two"],
        0.01008,
    )
