"""A backlog on a real project, with pull requests in the morning, worked by the real Claude Code."""

import json

from tests.support import eventually, need
from tests.support.agents import says, shell, tool

SECRET = "s3cret-of-the-shop"
CONFIG = """
[review]
gh = "{gh}"
pr_every = "1s"

[projects.shop]
agent = "claude"
setup = "mkdir node_modules"
check = "cat .env && test -d node_modules -a -s prices.csv"
pr = true
shift_only = true
"""


def test_a_backlog_becomes_pull_requests_overnight(new_server, model, repo, isolated_site, github):
    need("curl")
    site, url = isolated_site
    (site / "tea.csv").write_text("tea,3\n")
    repo.commit({".gitignore": ".env\nnode_modules/\n", ".worktreeinclude": ".env\n"})
    repo.write({".env": f"SHOP_DATABASE={SECRET}\n"})
    repo.git("push", "-q", "origin", "main")
    newest = github.push_as_colleague("main", {"fetch.sh": f"curl -fsS -m 20 -o prices.csv {url}tea.csv\n"})
    fetch = shell("sh fetch.sh")
    done = tool("finish", summary="Imported the prices.")
    model.script(
        {
            "Import offline": [fetch, tool("ask", question="May I use the network?")],
            "Import online": [fetch, done, says(), shell("echo coffee,4 >> prices.csv")],
        }
    )
    server = new_server(CONFIG.format(gh=github.program), env=model.env, prefix=model.prefix).start()

    # The evening.
    assert "without the open network" in server.cli("add", "Import offline", cwd=repo).stdout
    promised = server.cli("add", "Import online", "--network", cwd=repo).stdout
    assert "with the network" in promised and "draft pull request" in promised
    assert [(card["state"], card["totals"]["starts"]) for card in server.json("ls")["items"]] == [
        ("ready", 0)
    ] * 2
    server.cli("shift", "start", "--until", "8h")

    # The morning.
    (pull,) = eventually(lambda: github.pulls, timeout=180)
    offline, online = server.settled(1), server.until(2, lambda card: card["pr_state"] == "open")
    assert (offline["state"], offline["pr_url"], offline["runs"][0]["passed"]) == ("asking", None, False)
    assert "curl: (" in server.cli("logs", 1, "--full").stdout
    assert (online["state"], online["pr_state"], online["pr_url"]) == ("review", "open", pull["html_url"])
    assert (online["base"], online["base_commit"]) == ("origin/main", newest)
    assert (pull["_base"], pull["_head"], pull["title"]) == ("main", online["branch"], "Import online")
    assert "Imported the prices." in pull["body"] and "Its check passed." in pull["body"]
    assert github.remote.show(online["branch"], "prices.csv") == "tea,3"
    assert pull["html_url"] in server.cli("show", 2).stdout
    assert pull["html_url"] in json.dumps(server.json("report"))

    # The check could read the secret, but no commit or log has it.
    assert SECRET not in repo.git("log", "--all", "-p") + github.remote.git("log", "--all", "-p")
    log = server.cli("logs", 2, "--full").stdout
    assert "SHOP_DATABASE=" in log and SECRET not in log

    # A follow-up updates the same pull request, and a squash merge ends the card.
    server.cli("say", 2, "Add coffee")
    eventually(lambda: "coffee" in github.remote.show(online["branch"], "prices.csv"), timeout=180)
    github.merge(pull)
    online = server.until(2, lambda card: card["state"] == "done")
    assert (online["pr_state"], len(github.pulls)) == ("merged", 1)
    assert "Removed 1, kept 0." in server.cli("clean").stdout

    assert "Traceback" not in server.log
