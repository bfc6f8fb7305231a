"""Settings apply without a restart."""

from tests.fleet.helpers import config, invite, runners
from tests.support import eventually


def save(server, text):
    (server.home / "config.toml").write_text(text)


def alerts(server):
    return [alert["kind"] for alert in server.api.each("/api/alerts")]


def test_saved_settings_apply_and_an_invalid_file_keeps_the_last_good_ones(new_server, repo):
    server = new_server("slots = 0").start()
    good = 'slots = 2\n[budget]\ndaily_usd = "$40"\n[projects.shop]\ncheck = "test -e new"\n'
    save(server, good)
    card = server.settled(server.add(run="touch new", repo=repo))
    assert (card["check"], card["runs"][0]["passed"]) == ("test -e new", True)
    assert server.api.get("/api/shift")["budgets"][0]["limit"] == 40

    save(server, good + "chekc = 1\n")
    added = server.cli("add", "Work", "--run", "touch new", cwd=repo)
    assert "chekc: unknown key" in added.stderr and server.card(2)["check"] == "test -e new"
    assert alerts(server) == ["bad_settings"] and "chekc" in server.cli("status").stdout

    save(server, 'allowed_hosts = ["box"]\n' + good + '[notify]\nurls = ["nonsense://"]\n')
    eventually(lambda: not alerts(server))
    assert "needed for the changes to allowed_hosts" in server.cli("status").stdout
    assert "notify_1" in server.json("status")["loops"]
    save(server, good)
    eventually(lambda: "notify_1" not in server.json("status")["loops"])
    assert server.json("status")["settings"] == {"error": None, "needs_restart": []}


def test_a_flag_still_beats_the_file_and_a_new_program_is_found(new_server, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    server = new_server(env={"PATH": f"{folder}:/usr/bin:/bin"}).start("--slots", 0)
    save(server, 'slots = 3\nlabels = ["gpu"]\n')
    (folder / "codex").touch(mode=0o755)
    assert server.card(server.add())["agent"] == "codex"
    eventually(lambda: runners(server)["local"]["labels"] == ["gpu"])
    assert (runners(server)["local"]["slots"], runners(server)["local"]["agents"]) == (0, ["codex"])


def test_a_remote_runner_reloads_too(new_server):
    server = new_server(config()).start("--slots", 0)
    box = new_server().launch("runner", "up", "--invite", invite(server, "box", labels=["far"]))
    eventually(lambda: runners(server)["box"]["slots"] == 4)
    save(box, 'slots = 1\n[agents.stamp]\nkind = "command"\nprogram = "true"\n')
    eventually(lambda: runners(server)["box"]["agents"] == ["stamp"])
    assert (runners(server)["box"]["slots"], runners(server)["box"]["labels"]) == (1, ["far"])
    assert server.settled(server.add(agent="stamp"))["state"] == "done"
