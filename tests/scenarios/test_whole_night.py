"""One job from evening to morning, through the command line alone, with both real agent programs."""

import os

from tests.support.agents import says, shell, tool

CONFIG = """
[projects.shop]
check = "! grep -r broken . --include '*.txt'"
[watches]
allow = ["127.0.0.1/32"]
host_gap = 0
[relay]
host = "127.0.0.1"
"""
SCRIPT = {
    "Translate": [shell("cat manual.txt > handbuch.txt"), says("Translated it.")],
    "Describe": [
        tool("ask", question="Cart or basket?"),
        says(),
        shell("echo basket | cat cart.txt - > manual.txt"),
        says("Described it."),
    ],
    "Accept": [shell("echo empty > cart.txt"), says("Accepted it.")],
}


def test_a_whole_night(new_server, model, repo, isolated_site):
    folder, url = isolated_site
    page = folder / "index.html"
    server = new_server(CONFIG, env=model.env, prefix=model.prefix).start()
    model.script(SCRIPT)

    def tilldawn(*args, status=0):
        return server.cli(*args, cwd=repo, status=status).stdout

    # Evening: a chain of three cards, the last for a machine that has yet to join, and a watch.
    tilldawn("shift", "start", "--until", "8h", "--budget-usd", 5, "--budget-tokens", 100_000)
    tilldawn("add", "Accept an empty cart", "--agent", "claude")
    tilldawn("add", "Describe it", "--agent", "codex", "--after", 1)
    tilldawn("add", "Translate it", "--agent", "claude", "--after", 2, "--on", "german")
    page.write_text("<p>Version 1</p>")
    tilldawn("watch", "add", url, "Upgrade us", "--run", 'cp "$TILLDAWN_ATTACHMENTS/change.diff" .')
    tilldawn("watch", "poll", 1)

    # Night: the page changes, a question holds the chain up, and the second runner takes its last link.
    page.write_text("<p>Version 2</p>")
    assert server.json("watch", "poll", 1)["card"] == 4
    assert "waiting for card 2, which is asking" in tilldawn("wait", 3, 4, status=1)
    assert "Cart or basket?" in tilldawn("report")
    tilldawn("say", 2, "Basket")
    invite = server.json("runner", "invite", "box", "--label", "german")["invite"]
    box = new_server(env=model.env, prefix=model.prefix).launch("runner", "up", "--invite", invite)
    chain = server.json("wait", 1, 2, 3, "--timeout", "3m")
    assert [[run["runner"] for run in card["runs"]] for card in chain] == [["local"], ["local"] * 2, ["box"]]
    assert any("Basket" in request for request in model.requests)

    # Morning.
    tilldawn("shift", "end")
    assert "Ready to merge: cards 1, 2, 3, 4" in tilldawn("report")
    diff = tilldawn("diff", 3)
    assert "unmerged work, which is not shown: cards 1, 2." in diff and "handbuch.txt (+2 -0)" in diff
    tilldawn("merge", 1, 2, 3, 4, "--wait")
    assert (repo.path / "handbuch.txt").read_text() == "empty\nbasket\n"
    assert "+Version 2" in (repo.path / "change.diff").read_text()
    assert repo.git("status", "--porcelain") == ""

    assert "Removed 4, kept 0." in tilldawn("clean")
    assert not any(os.path.exists(card["worktree"]) for card in chain)
    report = server.json("report")
    assert [(line["card"], line["state"]) for line in report["done"]["first"]] == [
        (card, "done") for card in (1, 2, 3, 4)
    ]
    assert (report["starts"], report["failures"], report["needs_you"]["total"]) == (5, 0, 0)
    assert report["tokens"] == sum(run["tokens"] for card in chain for run in card["runs"]) > 0
    assert tilldawn("audit") == "Checked 4 cards: 0 differences.\n"
    assert "Traceback" not in server.log + box.log
