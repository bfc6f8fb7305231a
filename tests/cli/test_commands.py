import pytest

from tests.support import eventually
from tests.support.repos import Repo


def test_run_starts_a_server_follows_the_card_and_tells_how_it_ended(new_server, repo):
    server = new_server()
    shown = server.cli(
        "run", "Greet", "--run", "echo hello | tee new", "--check", "test -s new", cwd=repo
    ).stdout
    assert all(
        part in shown for part in ("hello\n", "review", "passed", "tilldawn/1-greet-", "without a sandbox")
    )

    assert "not found" in server.cli("run", "Fail", "--run", "no-such-program", cwd=repo, status=1).stdout
    assert server.cli("wait", 1).stdout.count("review") == 1
    assert [line.split()[1] for line in server.cli("ls").stdout.splitlines()[1:]] == ["tripped", "review"]
    assert server.json("wait", 1, 2, status=1)[1]["state"] == "tripped"
    assert "card.tripped" in server.cli("events", "--card", 2).stdout
    server.cli("down")
    assert "tilldawn up" in server.cli("ls", status=3).stderr


def test_bad_input_names_its_cause_and_makes_nothing(shared_server, repo, tmp_path):
    empty = Repo.create(tmp_path / "empty", files={})
    cases = [
        (["--repo", tmp_path], "is not a git repository"),
        (["--repo", tmp_path / "missing"], "is not a git repository"),
        (["--repo", empty], "has no commits yet"),
        (["--base", "--no-such"], "The base '--no-such' is no branch"),
        (["--after", 99], "no card 99"),
        (["--timeout", "0"], "timeout"),
        (["--pr"], "branch of a remote"),
    ]
    for options, message in cases:
        assert message in shared_server.cli("add", "x", "--run", ":", *options, cwd=repo, status=1).stderr
    assert (
        "no agent 'nobody'" in shared_server.cli("add", "x", "--agent", "nobody", cwd=repo, status=1).stderr
    )
    assert "--no-repo" in shared_server.cli("add", "x", "--run", ":", status=1).stderr
    assert (
        "1 MiB"
        in shared_server.cli("add", "-", "--run", ":", cwd=repo, stdin=b"x" * (3 << 20), status=1).stderr
    )
    shared_server.cli("add", "x", "--run", ":", "--agent", "claude", cwd=repo, status=2)

    assert shared_server.json("ls")["items"] == []
    assert repo.git("branch") == "* main"


@pytest.mark.parametrize(
    ("content", "message"), [(b"\n", "holds no header"), ("A: b".encode("utf-16"), "UTF-8")]
)
def test_a_file_without_readable_headers_is_refused(new_server, tmp_path, content, message):
    (file := tmp_path / "headers").write_bytes(content)
    assert (
        message
        in new_server().cli("watch", "try", "http://127.0.0.1/", "--header", f"@{file}", status=1).stderr
    )


def test_a_second_server_on_one_home_is_refused(shared_server):
    assert "already running" in shared_server.cli("up", "--port", 0, status=1).stderr
    assert shared_server.json("ls")["items"] == []


def test_text_stays_text_in_the_terminal(server):
    prompt = "[bold]markup[/] \x1b]0;title\x07 :smile:"
    card = server.add(prompt, run="cat; exit 127")
    server.settled(card)

    for command in (["ls"], ["show", card], ["logs", card], ["events"]):
        shown = server.cli(*command).stdout
        assert "[bold]markup[/]" in shown and ":smile:" in shown
        assert "\x1b" not in shown and "\x07" not in shown


def test_a_prompt_from_a_windows_editor_reads_like_any_other(server):
    saved = "\ufeffCafé\r\nmore\r\n".encode()
    card = server.json("add", "-", "--no-repo", "--run", ":", stdin=saved)

    assert (card["title"], card["prompt"]) == ("Café", "Café\nmore\n")


def test_one_error_does_not_stop_the_other_cards(server):
    card = server.add(run=":", draft=True)
    other = server.add(run=":", draft=True)
    edited = server.json("edit", card, 9, other, "--check", "false", "--priority", 2, status=1)
    assert [each.get("priority") for each in edited] == [2, None, 2]
    server.cli("edit", card, "--check", "")

    assert "no card 9" in server.cli("resume", 9, card, status=1).stderr
    assert server.settled(card)["state"] == "done"


@pytest.mark.parametrize(
    ("words", "offered"), [("tilldawn res", "resume"), ("tilldawn add --che", "--check")]
)
def test_completion(new_server, words, offered):
    env = {"_TILLDAWN_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert offered in new_server().cli(env=env).stdout


def test_waiting_ends_when_only_a_person_can_help(server):
    parent = server.add(run="exit 127")
    grandchild = server.add(run=":", after=[server.add(run=":", after=[parent])], writable=["/opt"])

    assert "waiting for card 2" in server.cli("wait", grandchild, status=1).stdout
    assert server.json("edit", grandchild, "--writable", "")["writable"] == []

    child = server.add(run=":", after=[draft := server.add(run=":", draft=True)])
    assert f"tilldawn resume {draft}" in server.cli("wait", child, draft, status=1).stdout
    assert "has not run yet" in server.cli("logs", child).stderr
    assert server.api.get("/api/runs/1/log", after=2**53 - 1)["entries"] == []
    assert "has no run 99" in server.cli("logs", parent, "--run", 99, status=1).stderr


def test_settings_that_need_a_restart_are_pointed_out(server):
    eventually(lambda: str(server.home / "config.toml") in server.log)
    assert "Restart the server" not in server.cli("doctor", status=None).stdout

    (server.home / "config.toml").write_text("slots = 1")
    assert "Restart the server" not in server.cli("doctor", status=None).stdout
    eventually(lambda: [runner["slots"] for runner in server.api.each("/api/runners")] == [1])

    (server.home / "config.toml").write_text('slots = 1\nallowed_hosts = ["board.test"]')
    warnings = server.cli("shift", "start", "--until", "1h").stdout
    assert "Restart the server for the changes to allowed_hosts;" in warnings
    assert "needed for the changes to allowed_hosts" in server.cli("status").stdout


def test_a_terminal_that_lacks_a_character_gets_an_escape(server):
    server.add("Prices in €", run=":", draft=True)
    assert r"Prices in \u20ac" in server.cli("ls", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_ls_shows_the_open_cards_and_the_latest_closed_ones(server):
    cards = [server.add(f"Chore {number}.", run="true", draft=True) for number in range(14)]
    server.cli("cancel", *reversed(cards[1:]))
    shown = server.cli("ls").stdout

    assert [int(line.split()[0]) for line in shown.splitlines()[1:-1]] == [cards[0], *reversed(cards[1:11])]
    assert " \n" not in shown
    assert "3 older closed cards are left out" in shown
    assert "Chore 13." in server.cli("ls", "--all").stdout


def test_wait_polls_until_a_live_card_has_ended(server):
    card = server.add(run="sleep 3; touch new")
    assert server.json("wait", card)["state"] == "done"


def test_show_does_not_call_a_bent_test_proof(server, repo):
    repo.commit({"price": "1\n", "tests/check.sh": "grep 1 price\n"})
    bend = "echo 2 > price; echo 'grep 2 price' > tests/check.sh"
    honest = "echo 2 >> price; echo 'grep 2 price' >> tests/check.sh"
    cards = [
        server.settled(server.add(repo=repo, run=run, check="sh -e tests/check.sh")) for run in (bend, honest)
    ]
    shown = [" ".join(server.cli("show", card["id"]).stdout.split()) for card in cards]
    assert ["its tests fail without the change" in text for text in shown] == [False, True]
