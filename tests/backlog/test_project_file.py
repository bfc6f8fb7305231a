"""tilldawn.toml gives a repository's cards their defaults, and never more rights."""

import pytest

from tests.support import need

FILE = "tilldawn.toml"


def add(night, repo, **fields):
    return night.request("POST", "/api/cards", {"prompt": "Work", "repo": str(repo), "draft": True, **fields})


def test_the_card_comes_first_then_the_owners_defaults_then_the_file(begin_night, repo):
    night = begin_night(projects={"shop": {"check": "owner's", "score": "owner's"}})
    commands = "".join(f'{name} = "file\'s"\r\n' for name in ("setup", "check", "score"))
    repo.commit({FILE: f'\ufeff{commands}tests = ["t/*"]\r\nprotect = ["p"]\r\nmerge_style = "merge"'})

    card = add(night, repo, score="card's").json()
    assert [card[name] for name in ("setup", "check", "score")] == ["file's", "owner's", "card's"]
    assert [card[name] for name in ("tests", "protect", "merge_style")] == [["t/*"], ["p"], "merge"]
    assert (card["sandboxed_commands"], card["warnings"]) == (["setup"], [])
    assert add(night, repo, merge_style="squash").json()["merge_style"] == "squash"


def test_adding_a_trigger_warns_of_an_uncommitted_file(night, repo):
    repo.write({FILE: 'check = "first"'})
    for kind, fields in {"schedules": {"cron": "@daily"}, "webhooks": {}}.items():
        added = night.post(f"/api/{kind}", {"card": {"prompt": "Work", "repo": str(repo)}, **fields})
        assert "Only a committed one counts" in added["warnings"][0]
        assert night.get(f"/api/{kind}/1")["warnings"] == []


def test_only_the_file_at_the_base_counts(night, repo):
    repo.write({FILE: 'check = "first"'})
    card = add(night, repo).json()
    assert card["check"] is None and "Only a committed one counts" in card["warnings"][0]

    first = repo.commit({})
    repo.commit({FILE: 'check = "second"'})
    repo.write({FILE: 'check = "third"'})
    assert [add(night, repo, base=base).json()["check"] for base in (first, None)] == ["first", "second"]


def test_a_bad_file_is_refused_with_its_cause(night, repo):
    for text, cause in {
        "network = true": "sets 'network'. It may set only setup, check",
        'run = "make"': "under [projects.NAME]",
        '[project]\ncheck = "make"': "as top-level keys",
        'check = "make\xa0test"': "check holds a no-break space",
        "check = make": "is not TOML",
        'check = ["make"]': "check: Input should be a valid string",
        'protect = ["../x"]': "relative to the repository's top",
        "#" * 70_000: "at most 64 KiB",
    }.items():
        repo.commit({FILE: text})
        answer = add(night, repo, check="true")
        assert answer.status_code == 422 and cause in answer.json()["detail"] and FILE in answer.text

    (repo.path / FILE).unlink()
    (repo.path / FILE).symlink_to("README.md")
    repo.commit({})
    assert "is a link" in add(night, repo).json()["detail"]


def test_a_command_that_the_owner_edits_is_the_owners(night, repo):
    repo.commit({FILE: 'setup = "a"\ncheck = "b"'})
    card = add(night, repo, run="c").json()["id"]

    assert night.request("PATCH", f"/api/cards/{card}", {"check": "d"}).json()["sandboxed_commands"] == [
        "setup"
    ]


@pytest.mark.parametrize("how", [{"run": "sh work"}, {"agent": "free"}])
def test_its_commands_are_sandboxed_on_a_card_that_is_not(new_server, repo, tmp_path, how):
    need("bwrap")
    server = new_server(
        '[agents.free]\nkind = "command"\nprogram = "sh"\nargs = ["work"]\nsandbox = false'
    ).start()
    (secret := server.folder / "user/planted").write_text("made up")
    blind = f"test ! -e {secret}"
    repo.commit(
        {
            FILE: f"setup = '{blind}'\ncheck = '{blind} && test -s copy'\nscore = '{blind} && ls | wc -l'",
            "work": f"cp {secret} copy; echo \"check = 'false'\" > {FILE}",
        }
    )

    card = server.settled(server.add(repo=repo, **how))
    assert (card["state"], card["confined"], card["best"]["value"]) == ("review", False, 4)
    assert "its setup, check and score run in the sandbox" in server.cli("show", card["id"]).stdout

    repo.commit({"other": "The base moves, so the merge is checked."})
    server.api.post(f"/api/cards/{card['id']}/merge", {"accept": True})
    merged = server.until(card["id"], lambda card: card["state"] == "done")
    assert [check["passed"] for check in merged["merge_checks"]] == [True]


def test_a_limited_token_cannot_get_the_grants_of_a_setup_through_the_file(begin_night, repo):
    night = begin_night(projects={"shop": {"setup_env": ["REGISTRY_LOGIN"], "repos": [str(repo)]}})
    repo.commit({FILE: 'setup = "env"'})
    card = {"prompt": "Work", "repo": str(repo)}

    assert night.request("POST", "/api/cards", card, night.token("t", projects=["shop"])).status_code == 403
    assert night.post("/api/cards", card)["setup"] == "env"
