"""The folders on a remote runner are shown and removed like those of the server's own."""

import os
import subprocess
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


def test_a_runner_removes_what_a_card_left_behind_and_then_its_copy_of_the_repository(
    new_server, start_runner, repo
):
    server = new_server(config() + '[review]\nclean_after = "0s"').start()
    box = start_runner("--invite", invite(server, "box"))
    moved, still_open = (
        server.settled(server.add(run="date +%N >> work", repo=repo, on=["box"])) for _ in range(2)
    )
    left, kept = Path(moved["worktree"]), Path(still_open["worktree"])
    (left / "by-hand").write_text("unsaved")
    for card in (moved["id"], still_open["id"]):
        server.cli("edit", card, "--on", "local")
        server.cli("say", card, "Again")
        server.until(card, lambda found: (found["state"], found["runner"]) == ("review", "local"))
    server.cli("done", moved["id"])

    def restart():
        box.kill()
        start_runner(machine=box)

    restart()
    eventually(lambda: "Removed the folder" in box.log)
    [mirror] = (box.home / "work/repos").iterdir()
    saved = subprocess.check_output(["git", "-C", mirror, "show", f"refs/tilldawn/saved/{left.name}:by-hand"])
    assert (left.exists(), kept.exists(), saved) == (False, True, b"unsaved")

    server.cli("cancel", still_open["id"])
    os.utime(mirror, (0, 0))
    restart()
    eventually(lambda: box.log.count("Removed the folder") == 2)
    os.utime(mirror, (0, 0))
    restart()
    eventually(lambda: not any((box.home / "work/repos").iterdir()))
    assert "Traceback" not in server.log + box.log
