import plistlib
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest

from tests.support import need
from tilldawn.cli.admin.service import launchd

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs systemd")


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

    said = server.cli("db", "copy", url).stdout
    assert "Copied and verified" in said and postgres.PASSWORD not in said
    server.start("--db", url)

    assert server.card(first["id"]) == first
    assert list(server.api.each("/api/events"))[: len(events)] == events
    server.api.post(f"/api/cards/{waiting}/resume")
    assert server.settled(waiting)["state"] == "done"
    assert server.add(run="true", draft=True) == waiting + 1
    server.stop()
    postgres.drop_database(url)


@linux
def test_systemd_accepts_the_unit(new_server, tmp_path):
    user = new_server()
    env = {"TILLDAWN_HOME": str(tmp_path / 'a "b" 100% $c\\d'), "ANTHROPIC_API_KEY": "made-up-key"}
    installed = user.cli("service", "install", env=env)
    unit = user.folder / "user/.config/systemd/user/tilldawn.service"
    assert "will not have ANTHROPIC_API_KEY" in installed.stderr and "made-up-key" not in unit.read_text()

    (tmp_path / "run").mkdir(mode=0o700)
    checking = user.env | {"XDG_RUNTIME_DIR": str(tmp_path / "run"), "SYSTEMD_LOG_LEVEL": "debug"}
    argv = [need("systemd-analyze"), "--user", "--man=no", "verify", unit]
    dump = subprocess.run(argv, env=checking, capture_output=True, text=True, check=True)
    assert f"{unit}:" not in dump.stderr
    for line in ("KillMode: process", "Restart: on-failure", f"TILLDAWN_HOME={env['TILLDAWN_HOME']}\n"):
        assert line in dump.stdout


@linux
def test_a_unit_that_differs_is_not_overwritten(new_server):
    user = new_server()
    unit = Path(user.json("service", "install")["path"])
    user.cli("service", "install")
    assert "other contents" in user.cli("service", "install", env={"TZ": "Asia/Tokyo"}, status=1).stderr
    user.cli("service", "install", "--name", "../up", status=2)
    user.cli("service", "uninstall")
    assert not unit.exists()

    unit.write_text("[Unit]\n")
    assert "not written by tilldawn" in user.cli("service", "uninstall", status=1).stderr


def test_launchd_leaves_runs_alive_and_a_stopped_server_down():
    job = plistlib.loads(launchd("tilldawn", ["python", "up"], {"TILLDAWN_HOME": "/a & <b>"}).text.encode())
    assert (job["AbandonProcessGroup"], job["KeepAlive"]) == (True, {"SuccessfulExit": False})
    assert job["EnvironmentVariables"] == {"TILLDAWN_HOME": "/a & <b>"}


def test_installing_the_service_names_the_variables_that_it_leaves_out(new_server):
    names = ("CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "CLAUDE_CODE_USE_BEDROCK", "GH_TOKEN")
    warned = new_server().cli("service", "install", env=dict.fromkeys(names, "made-up-value")).stderr
    assert all(name in warned for name in names) and "made-up-value" not in warned
