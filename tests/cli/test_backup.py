import threading
import zipfile
from pathlib import Path

import pytest


def cards(server):
    return {card["id"]: card["state"] for card in server.api.each("/api/cards")}


@pytest.mark.contract
def test_a_backup_of_a_busy_server_is_restored(new_server, db_url):
    old = new_server("slots = 2").start("--db", db_url)
    done = old.settled(old.add(run="echo kept in the log"))["id"]
    acknowledged, enough = [], threading.Event()

    def keep_adding():
        while not enough.wait(0.02):
            acknowledged.extend(old.api.post("/api/cards", [{"prompt": "x", "run": "x", "draft": True}] * 3))

    if db_url.startswith("postgres"):
        assert "Say which one is meant" in old.cli("backup", status=1).stderr
    adding = threading.Thread(target=keep_adding)
    adding.start()
    try:
        before = len(acknowledged)
        path = Path(old.json("backup", *(["--db", db_url] if db_url.startswith("postgres") else []))["path"])
    finally:
        enough.set()
        adding.join()
    assert path.parent == old.home / "state/backups" and path.stat().st_mode & 0o777 == 0o600

    new = new_server()
    new.cli("restore", path)
    new.start()

    restored = cards(new)
    added = [event["card"] for event in new.api.each("/api/events", kind="card.added")]
    assert added == list(restored) and len(restored) > before and len(restored) % 3 == 1
    assert (restored[done], new.token) == ("done", old.token)
    assert (new.home / "config.toml").read_text() == "slots = 2"
    assert "kept in the log" in new.cli("logs", done).stdout
    assert new.settled(new.add(run="true"))["id"] == max(restored) + 1


def test_backup_and_restore_overwrite_nothing(new_server, empty_sqlite, tmp_path):
    home, taken, other = new_server(), tmp_path / "taken.zip", tmp_path / "other.zip"
    assert "There is no board" in home.cli("backup", status=1).stderr
    source = ("--db", f"sqlite:///{empty_sqlite}")
    assert "agents on this machine can read it" in home.cli("backup", taken, *source).stderr
    assert "exists already" in home.cli("backup", taken, *source, status=1).stderr
    for missing in (f"{tmp_path}/disk/", tmp_path / "disk/new.zip"):
        assert f"There is no folder {tmp_path}/disk." in home.cli("backup", missing, *source, status=1).stderr

    other.write_bytes(taken.read_bytes()[:-200])
    assert "damaged" in home.cli("restore", other, status=1).stderr
    zipfile.ZipFile(other, "w").close()
    assert "holds no board" in home.cli("restore", other, status=1).stderr
    home.cli("restore", taken)
    assert "is not empty" in home.cli("restore", taken, status=1).stderr


def test_a_board_moves_to_postgres_and_goes_on_there(server, postgres):
    url = postgres.new_database(template="template0")
    first = server.settled(server.add(run="echo hello"))
    waiting = server.add(run="true", draft=True, after=[first["id"]])
    assert "Stop it first" in server.cli("db", "copy", url, status=1).stderr
    events = list(server.api.each("/api/events"))
    server.stop()

    output = server.cli("db", "copy", url).stdout
    assert "Copied and verified" in output and postgres.PASSWORD not in output
    server.start("--db", url)

    assert server.card(first["id"]) == first
    assert list(server.api.each("/api/events"))[: len(events)] == events
    server.api.post(f"/api/cards/{waiting}/resume")
    assert server.settled(waiting)["state"] == "done"
    assert server.add(run="true", draft=True) == waiting + 1
    server.stop()
    postgres.drop_database(url)
