"""Importing adds a card for each open item, and never a second one."""

import pytest


def imported(night, text, token=None, **more):
    result = night.post("/api/import", {"text": text, "card": {"draft": True}} | more, token)
    return [(item["status"], item["card"]) for item in result["items"]]


def cards(night):
    return night.get("/api/cards")["items"]


def test_cards_get_the_items_and_the_options_and_a_dry_run_adds_none(night):
    long = "Word " * 20 + "👩\u200d🔧"
    request = {"text": f"- One\n  More\n- [x] Old\n- {long}", "card": {"agent": "codex", "project": "shop"}}

    dry = night.post("/api/import", request | {"dry_run": True})
    assert [(item["title"], item["where"], item["card"]) for item in dry["items"]] == [
        ("One", "line 1", None),
        (long, "line 4", None),
    ]
    assert (dry["closed"], cards(night)) == (1, [])

    night.post("/api/import", request)
    assert [(card["title"], card["prompt"], card["agent"], card["project"]) for card in cards(night)] == [
        ("One", "One\n\nMore", "codex", "shop"),
        (long, long, "codex", "shop"),
    ]


@pytest.mark.contract
def test_importing_again_adds_only_what_is_new(night):
    assert imported(night, "# Now\n- One\n- Two\n  a\n- Three") == [("new", 1), ("new", 2), ("new", 3)]
    night.act(3, "cancel")

    again = imported(night, "# Later\n1. Four\n2. [ ] three\n3. Two\n   b\n4. One\n5. One")
    assert again == [("new", 4), ("imported", 3), ("changed", 2), ("imported", 1), ("repeated", 1)]
    assert imported(night, "title,body\nTwo,a\n") == [("imported", 2)]
    assert imported(night, "- One", card={"project": "other"}) == [("new", 5)]


def test_items_with_one_title_each_get_a_card_whatever_is_ticked_later(night):
    assert imported(night, "# API\n- Test\n# Page\n- Test") == [("new", 1), ("new", 2)]

    later = imported(night, "# Docs\n- Test\n# API\n- [x] Test\n# Page\n- Test")
    assert later == [("new", 3), ("imported", 2)]


def test_an_import_that_is_refused_adds_nothing(night):
    def refusal(text, token=None, **card):
        answer = night.request("POST", "/api/import", {"text": text, "card": card}, token)
        return answer.status_code, answer.json()["detail"]

    limited = night.token("limited", projects=["shop"])
    assert refusal("- One", limited)[0] == refusal("- One", limited, project="shop", network=True)[0] == 403
    assert refusal("- One", after=[9]) == (422, "There is no card 9 to wait for.")
    assert refusal('[{"title": "One"}, {"title": "\\u0000"}]')[1].startswith("In item 2: ")
    assert refusal("".join(f"- {number}\n" for number in range(1001)))[0] == 413
    assert cards(night) == []


def test_the_command_reads_files_as_editors_and_spreadsheets_save_them(server, repo):
    def run(name, text, encoding, *flags):
        (repo.path / name).write_bytes(text.encode(encoding))
        return server.cli("import", name, "--run", ":", "--draft", *flags, cwd=repo)

    repo.git("config", "user.name", "A Person")
    repo.git("config", "user.email", "person@example.org")
    assert "Would add 1 draft." in run("todo.md", "- Café\n- [x] Old", "utf-8", "--dry-run").stdout
    assert "Added 1 draft." in run("todo.txt", "- Café\r\n", "utf-16").stdout
    done = run("todo.csv", "Title;Body\r\nCafé;\r\nCrème;5 €\r\n", "cp1252")
    assert "has a card already" in done.stdout and "read as windows-1252" in done.stderr
    run("todo.md", "- Поиск", "cp1251", "--encoding", "cp1251")

    added = server.api.get("/api/cards")["items"]
    assert [card["prompt"] for card in added] == ["Café", "Crème\n\n5 €", "Поиск"]
    assert server.card(1)["author"] == "A Person <person@example.org>"
    assert {(card["repo"], card["state"]) for card in added} == {(str(repo), "draft")}
