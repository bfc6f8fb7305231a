"""The commands as a user runs them, with real processes."""

import sqlite3
from contextlib import closing

import pytest

from tests.support import eventually, need

# A program that is never started: the doctor only looks for it.
AGENT = '[agents.stand-in]\nkind = "claude"\nprogram = "true"\nsandbox = false\n'


def levels(found):
    return {finding["name"]: finding["level"] for finding in found["findings"]}


def test_the_demo_needs_no_server_and_leaves_none(new_server):
    server = new_server()
    report = server.json("demo", env={"TMPDIR": str(server.folder / "user")})
    assert [line["title"][:14] for line in report["needs_you"]["first"]] == ["Demo: fail unt"]
    assert [line["diff"]["files"] for line in report["done"]["first"]] == [1, 1, 1]
    [standing] = report["leaderboards"][0]["standings"]
    assert standing["base"] == 0 and standing["best"] >= 1
    assert report["is_final"] and not [*(server.folder / "user").glob("tilldawn-demo-*")]


@pytest.mark.contract
def test_the_demo_does_not_use_up_the_shift_of_real_cards(night):
    night.add(shift_only=True)
    assert night.request("POST", "/api/demo", {}).json()["code"] == "board_in_use"
    assert night.get("/api/shift")["shift"] is None


def test_trouble_shows_in_every_command_as_text(new_server, receiver):
    server = new_server(f'[notify]\nurls = ["{receiver.channel}"]').start()
    card = server.add(run=r"printf 'no [red]such\033]0;x\a tool' >&2; exit 127")
    [sent] = eventually(lambda: [sent for sent in receiver.notifications if "tripped" in sent["title"]])
    assert "such" in sent["message"]
    for command in ("alerts", "report"):
        output = server.cli(command).stdout
        assert "no [red]such" in output and "\x1b" not in output and f"tilldawn reset {card}" in output
    assert "## Needs you" in server.cli("report", "--markdown").stdout
    eventually(lambda: "Its last message went out at" in server.cli("doctor", status=None).stdout)
    assert "1 tripped" in server.cli("status").stdout
    assert "0 differences" in server.cli("audit").stdout

    with closing(sqlite3.connect(server.home / "state/board.db")) as db, db:
        db.execute("UPDATE cards SET trips = 0")
    assert server.cli("audit", status=1).stdout.split()[-4:] == [str(card), "trips", "0", "1"]


def test_doctor_and_shift_start_caution_about_billing_and_missing_channels(new_server):
    server = new_server(AGENT, env={"ANTHROPIC_API_KEY": "made-up-key"}).start()
    for command in (["doctor"], ["shift", "start", "--until", "1h"]):
        # The server's environment counts, and not the caller's.
        output = server.cli(*command, env={"ANTHROPIC_API_KEY": ""}).stdout
        assert "ANTHROPIC_API_KEY is set" in output and "No notification channel" in output
        assert "made-up-key" not in output


def test_a_budget_in_dollars_alone_says_which_models_it_cannot_see(night):
    night.add(agent="codex", model="made-up-model", draft=True)
    for budget, count in (({}, 0), ({"budget_usd": 5}, 1), ({"budget_usd": 5, "budget_tokens": 9}, 0)):
        night.post("/api/shift/start", {"until": "1h", **budget})
        cautions = night.get("/api/cautions")["items"]
        assert (
            sum("no price for the model made-up-model of codex," in each["detail"] for each in cautions)
            == count
        )
        night.post("/api/shift/end")


def test_doctor_tries_agents_and_channels_without_a_server(new_server, receiver):
    missing = '[agents.gone]\nkind = "codex"\nprogram = "no-such-program"\nsandbox = false\n'
    server = new_server(f'{AGENT}{missing}[notify]\nurls = ["{receiver.channel}", "nosuch://x"]')
    found = levels(server.json("doctor", "--notify", status=1))
    assert [name for name, level in found.items() if level == "problem"] == [
        "agent gone",
        "channel 2 (nosuch)",
    ]
    assert {"git", "database", "agent stand-in", "channel 1 (json)"} <= found.keys()
    assert not {"billing", "notifications"} & found.keys()
    assert [sent["title"] for sent in receiver.notifications] == ["tilldawn: a test"]


def test_doctor_names_bad_settings(new_server):
    assert (
        "notify.daily_report" in new_server('[notify]\ndaily_report = "25:00"').cli("doctor", status=1).stdout
    )


def test_doctor_dry_runs_setup_and_check_in_the_sandbox(new_server, repo, tmp_path):
    need("bwrap")
    server = new_server('[projects.shop]\nsetup = "touch built"\ncheck = "test -f built"')
    found = levels(server.json("doctor", "--repo", repo))
    assert (found["setup"], found["check"]) == ("ok", "ok")

    output = (
        server.start()
        .cli("doctor", "--repo", repo, "--check", f"touch {tmp_path}/outside /usr/x", status=1)
        .stdout
    )
    assert "fails on main, in the sandbox" in output and "Read-only file system" in " ".join(output.split())
    assert not (tmp_path / "outside").exists()
    assert (repo.git("branch"), repo.git("status", "--porcelain")) == ("* main", "")
