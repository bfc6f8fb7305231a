import plistlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fleet.helpers import config, invite
from tests.support import eventually, need
from tilldawn.cli.admin.service import launchd

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs systemd")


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


@linux
@pytest.mark.parametrize("role", ["runner", "relay"])
def test_the_unit_of_a_runner_or_relay_starts_it(new_server, role, tmp_path):
    user, options = new_server('[relay]\nhost = "127.0.0.1"\nport = 0\n'), []
    if role == "runner":
        assert "has not joined" in user.cli("service", "install", role, status=1).stderr
        options = ["--invite", invite(new_server(config()).start("--slots", 0), "box")]
    unit = Path(user.json("service", "install", role, *options)["path"])
    assert unit.name == f"tilldawn-{role}.service" and "tdi_" not in unit.read_text()
    (tmp_path / "run").mkdir(mode=0o700)
    argv = [need("systemd-analyze"), "--user", "--man=no", "verify", unit]
    checked = subprocess.run(
        argv, env=user.env | {"XDG_RUNTIME_DIR": str(tmp_path / "run")}, capture_output=True
    )
    assert checked.returncode == 0 and unit.name.encode() not in checked.stderr

    user.launch(*shlex.split(re.search("ExecStart=(.*)", unit.read_text())[1])[-2:])
    eventually(lambda: {"runner": "box is online", "relay": "relay is up"}[role] in user.log)
    user.cli("service", "uninstall", role)
    assert not unit.exists()
