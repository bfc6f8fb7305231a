"""The server's log: one line for each start, ending, hold, connection and reload."""

import re
from pathlib import Path

from tests.support import eventually

NOT_LOGGED_IN = Path(__file__).parents[1] / "agents/streams/claude-nokey.jsonl"
LOG_LINE = re.compile(r"\d{4}-\d\d-\d\d [\d:,]+ (DEBUG|INFO|WARNING|ERROR) tilldawn\.")
BANNER_LINES = 4


def log_of_some_work(new_server, tmp_path, *flags):
    """The log after a finished card, a failed one, a held agent and a reload, without the banner."""
    agent = tmp_path / "logged-out"
    agent.write_text(f"#!/bin/sh\ncat '{NOT_LOGGED_IN}'\nexit 1\n")
    agent.chmod(0o755)
    config = f'[agents.stand-in]\nkind = "claude"\nprogram = "{agent}"\nsandbox = false\n'
    server = new_server(config).start(*flags)

    server.settled(server.add(run="true"))
    server.settled(server.add(run=r"printf 'one\ntwo \033]0;title\a' >&2; exit 127"))
    server.ran(server.add(agent="stand-in"))
    (server.home / "config.toml").write_text(f"slots = 1\n{config}")
    eventually(lambda: server.api.get("/api/events", kind="settings.reloaded")["items"])
    server.stop()

    lines = server.log.splitlines()
    banner = next(number for number, line in enumerate(lines) if line.startswith("tilldawn is up at"))
    return lines[:banner] + lines[banner + BANNER_LINES :]


def test_starts_endings_holds_connections_and_reloads_take_one_line_each(new_server, tmp_path):
    lines = log_of_some_work(new_server, tmp_path)
    for expected in (
        'runner.connected runner="local"',
        "run.started card=1 run=1 ",
        'run.ended card=1 run=1 outcome="finished"',
        'run.ended card=2 run=2 outcome="fatal"',
        'agent.held agent="stand-in"',
        "Reloaded ",
        "The server is stopping",
    ):
        assert sum(expected in line for line in lines) == 1, (expected, lines)
    assert all(LOG_LINE.match(line) and line.isprintable() for line in lines), lines
    assert not any("card.moved" in line for line in lines)


def test_the_level_warning_silences_them(new_server, tmp_path):
    assert log_of_some_work(new_server, tmp_path, "--log-level", "warning") == []


def test_the_level_debug_adds_every_other_event(new_server, tmp_path):
    lines = log_of_some_work(new_server, tmp_path, "--log-level", "debug")
    assert any("DEBUG tilldawn.events: card.moved card=1 " in line for line in lines)
