import json
import os
import urllib.request

import pytest

from tests.support import eventually
from tests.support.repos import Repo
from tilldawn.board.records import Card
from tilldawn.workspaces.store import Snapshots


def error_of(night, *request):
    response = night.request(*request)
    return response.status_code, response.json()["code"]


@pytest.mark.contract
def test_registering_is_whole_or_nothing_and_lasts(night, repo, tmp_path):
    night.frozen.add("snapshots")
    (repo.path / "src").mkdir()
    (tmp_path / "link").symlink_to(repo.path)
    for bad in (tmp_path, tmp_path / "missing", "relative"):
        body = [{"path": str(repo)}, {"path": str(bad)}]
        assert error_of(night, "POST", "/api/workspaces", body) == (422, "not_a_repository")
    assert night.get("/api/workspaces")["items"] == []

    added = night.post("/api/workspaces", [{"path": f"{repo}/src"}, {"path": f"{tmp_path}/link"}])
    assert added == [{"id": 1, "path": str(repo), "project": "shop", "runner": "local", "card": None}] * 2
    assert night.post("/api/snapshots") == {"snapshots": {}, "pending": [1]}
    assert night.get("/api/status")["workspaces"]["git_processes"] == 0
    night.restart()
    answer = night.post("/api/snapshots", {"fresh": True})
    assert (answer["snapshots"]["1"]["branch"], answer["pending"]) == ("main", [])
    assert set(answer) == set(Snapshots.model_fields)

    assert night.request("DELETE", "/api/workspaces/1").json() == added[0]
    assert error_of(night, "POST", "/api/snapshots", {"ids": [1]}) == (404, "unknown_workspace")
    assert night.get("/api/status")["workspaces"]["followed"] == 0


@pytest.mark.contract
def test_a_limited_token_sees_only_its_projects(night, repo, tmp_path):
    night.post("/api/workspaces", [{"path": str(repo)}, {"path": str(Repo.create(tmp_path / "bank"))}])
    token = night.post("/api/tokens", {"name": "ann", "projects": ["shop"]})["token"]
    assert [each["id"] for each in night.get("/api/workspaces", token)["items"]] == [1]
    assert list(night.post("/api/snapshots", {"fresh": True}, token)["snapshots"]) == ["1"]
    assert error_of(night, "POST", "/api/snapshots", {"ids": [2]}, token) == (404, "unknown_workspace")
    assert error_of(night, "POST", "/api/workspaces", {"path": str(repo)}, token) == (403, "owner_only")
    assert error_of(night, "DELETE", "/api/workspaces/1", None, token) == (403, "owner_only")
    assert night.get("/api/status", token)["workspaces"] is None


@pytest.mark.contract
def test_a_cards_worktree_is_a_workspace_until_it_is_cleaned(night, repo):
    card = night.add(repo=str(repo), draft=True)

    def place(kind, **columns):
        def write(tx):
            found = Card.get(tx.db, card)
            vars(found).update(columns)
            found.save(tx.db)
            tx.emit(kind, found.project, card)

        night.write(write)

    place("card.prepared", runner="far", worktree="/work/1", git_dir="/shop/.git/worktrees/1")
    (workspace,) = night.get("/api/workspaces")["items"]
    assert workspace == {"id": 1, "path": "/work/1", "project": "shop", "runner": "far", "card": card}
    assert night.post("/api/snapshots", {"fresh": True}) == {"snapshots": {}, "pending": [1]}
    assert error_of(night, "DELETE", "/api/workspaces/1") == (409, "card_workspace")
    night.restart()
    assert night.get("/api/workspaces")["items"] == [workspace]
    place("card.cleaned", worktree=None)
    assert night.get("/api/workspaces")["items"] == []


def test_a_running_cards_edits_are_pushed_and_not_journalled(server, repo, tmp_path):
    os.mkfifo(go := tmp_path / "go")
    repo.git("switch", "-c", "release")
    stream = urllib.request.Request(
        f"{server.url}/api/stream", headers={"Authorization": f"Bearer {server.token}"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(stream, timeout=60) as lines:
        notices = (
            json.loads(line[5:]) for line in lines if line.startswith(b"data:") and b'"snapshot"' in line
        )
        card = server.add(repo=repo, run=f"cat {go}; seq 3 > numbers; cat {go}")
        first = next(notices)
        assert (first["card"], first["snapshot"]["base"], first["snapshot"]["files"]) == (card, "release", 0)
        go.write_text("")
        assert next(each for each in notices if each["snapshot"]["additions"] == 3)["id"] == first["id"]
    assert not any("snapshot" in event["kind"] for event in server.api.each("/api/events"))
    worktree = server.card(card)["worktree"]
    assert "belongs to a card" in server.cli("workspace", "add", worktree, status=1).stderr


def test_the_commands(server, repo, tmp_path):
    empty = Repo.create(tmp_path / "empty", {})
    assert server.cli("workspace", "add", ".", empty, cwd=repo).stdout.startswith(f"Workspace 1 is {repo}\n")
    eventually(lambda: not server.api.post("/api/snapshots")["pending"])
    repo.write({"README.md": "one\ntwo\n"})
    rows = [" ".join(line.split()) for line in server.cli("workspace", "ls").stdout.splitlines()]
    assert rows[1:] == [
        f"1 main main 0 0 1 +2 -1 dirty {repo}",
        f"2 main main 0 0 0 +0 -0 no commits {empty}",
    ]
    assert "no commits yet" in server.cli("add", "x", "--run", ":", cwd=empty, status=1).stderr

    empty.path.rename(tmp_path / "moved")
    listed = server.cli("workspace", "ls")
    assert " ".join(listed.stdout.splitlines()[2].split()) == f"2 ? ? ? ? ? +? -? unknown {empty}"
    assert f"{empty} is gone" in listed.stderr
    assert f"{empty} does not exist" in server.cli("workspace", "add", empty, status=1).stderr
    assert "There is no workspace 9" in server.cli("workspace", "rm", 1, 9, status=1).stderr
    assert [each["id"] for each in server.json("workspace", "rm", 1, empty)] == [1, 2]
    assert server.json("workspace", "ls") == {"items": [], "next": None}
