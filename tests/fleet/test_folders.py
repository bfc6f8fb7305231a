"""The folders on a remote runner are shown and removed like those of the server's own."""

from pathlib import Path

from tests.fleet.helpers import config, invite
from tests.support import eventually
from tests.support.shell import until_exists


def test_a_remote_worktree_has_snapshots_and_is_cleaned(new_server, start_runner, repo, tmp_path):
    server = new_server(config()).start("--slots", 0)
    box = start_runner("--invite", invite(server, "box"))
    repo.commit({".gitignore": "*.db\n"})
    card = server.add(run=f"seq 3 > new; {until_exists(tmp_path / 'go')}", repo=repo)
    [workspace] = eventually(lambda: server.api.get("/api/workspaces")["items"])
    assert (workspace["runner"], workspace["card"]) == ("box", card)

    def snapshot(**asked):
        return server.api.post("/api/snapshots", asked)["snapshots"].get(str(workspace["id"]), {})

    eventually(lambda: snapshot().get("additions") == 3)
    server.kill()
    server.start()
    eventually(lambda: snapshot().get("additions") == 3)  # sent again, although nothing has changed
    folder = Path(workspace["path"])
    (folder / "new").write_text("one\n")
    assert snapshot(fresh=True)["additions"] == 1
    (tmp_path / "go").touch()
    server.settled(card)
    scratch = server.settled(server.add(run="touch only-here"))

    (folder / "new").write_text("not committed\n")
    (folder / "results.db").touch()
    server.api.post(f"/api/cards/{card}/done")
    kept = server.api.post("/api/clean")["items"]
    assert [each["removed"] for each in kept] == [False, False]
    assert "results.db" in kept[0]["why"]

    (folder / "results.db").unlink()
    [cleaned] = server.api.post("/api/clean", {"cards": [card]})["items"]
    assert repo.show(cleaned["saved_as"], "new") == "not committed"
    server.api.post("/api/clean", {"cards": [scratch["id"]], "discard": True})
    assert [path.name for path in (box.home / "work").iterdir()] == ["repos"]
    eventually(lambda: server.api.get("/api/workspaces")["items"] == [])
    assert "Traceback" not in server.log + box.log
