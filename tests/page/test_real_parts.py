"""The page with a real agent program, a pull request, a runner behind a TLS relay, and Firefox."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.fleet.helpers import config, runners
from tests.page.browser import button, choose, field, go, open_card, region, sign_in
from tests.support import eventually, need
from tests.support.agents import says, shell, tool
from tests.support.ports import reserved_port
from tilldawn.relay import tls

UI = Path(__file__).parents[2] / "ui"
QUESTION = (
    "Which **colour**?\n\n- `red`\n- [blue](https://example.org/blue)\n- [green](javascript:alert(1))\n\n"
    "![pixel](https://example.org/pixel.png) <img src=x onerror=alert(1)>"
)


def test_an_agent_plans_asks_is_steered_and_reviewed(agent_server, model, context, repo, check_access):
    proposed = [
        {"title": "Paint", "prompt": "Paint the shed"},
        {"title": "Dry", "prompt": "Wait", "after": [1]},
    ]
    objection = {"file": "colour", "line": 1, "text": "Is *this* shade in stock?"}
    model.script(
        {
            "`verdict`": [tool("verdict", approve=True, summary="Fine.", comments=[objection]), says()],
            "Renew the garden": [tool("propose_plan", cards=proposed), says("Two steps.")],
            "Paint the shed": [
                shell("curl -s http://paint.invalid/"),
                tool("ask", question=QUESTION),
                says("I will **wait**."),
                shell("echo painting; sleep 600"),
                # Depending on its moment, an interruption adds turns to the conversation.
                *[shell("echo red > colour")] * 3,
                says("It is red."),
            ],
        }
    )
    page = sign_in(context, agent_server.api)
    choose(page, "Add many cards", "Plan a goal")
    field(page, "Prompt").fill("Renew the garden")
    field(page, "Agent").select_option("claude")
    field(page, "Repository").fill(str(repo))
    button(page, "Make a plan").click()
    expect(region(page, "Plan").locator("section", has_text="Step 2")).to_contain_text("After #2")
    choose(page, "Actions of card 3", "Cancel card")
    button(page, "Cancel card").click()
    choose(page, "Actions of card 2", "Edit")
    field(page, "Reviewer").fill("claude")
    button(page, "Save").click()
    check_access(page)
    button(page, "Start 1 card").click()

    page.get_by_role("link", name="Board").first.click()
    expect(page.locator(".tile .question strong")).to_have_text("colour")
    open_card(page, 2)
    standing = region(page, "Standing")
    expect(standing.locator("strong")).to_have_text("colour")
    expect(standing.get_by_role("link")).to_have_text(["blue", "[image: pixel]"])
    expect(standing).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("[data-kind=message] strong")).to_have_text("wait")
    button(page, "Allow paint.invalid").click()
    expect(region(page, "Details")).to_contain_text("Allowed hostspaint.invalid")

    field(page, "Answer").fill("Blue")
    button(page, "Send").click()
    expect(region(page, "Transcript")).to_contain_text("sleep 600")
    field(page, "Follow-up").fill("Stop: make it red")
    button(page, "Send now").click()
    expect(region(page, "Review")).to_contain_text("claude approves")
    assert any("Stop: make it red" in request for request in model.requests)
    page.get_by_role("link", name="Diff").click()
    expect(page.locator(".remark[data-by=reviewer] em")).to_have_text("this")
    check_access(page)

    button(page, "Merge").click()
    agent_server.until(2, lambda card: card["state"] == "done")
    go(page, "agents")
    expect(page.get_by_role("row", name="claude")).to_contain_text("100%")
    check_access(page)

    agent_server.api.post("/api/shift/start", {"until": "1h", "budget_tokens": 1})
    go(page, "night")
    expect(region(page, "Shift")).to_contain_text("0 of 1 tokens")
    agent_server.add("Say hello", agent="claude")
    expect(region(page, "Shift")).to_contain_text(re.compile(r"[\d.]+K of 1 tokens"))
    waiting = agent_server.add("Say goodbye", agent="claude")
    button(page, "End shift").click()
    button(page, "End it").click()
    go(page, "")
    button(page, f"Let #{waiting} go over the budget").click()
    agent_server.until(waiting, lambda card: card["runs"])


def test_an_issue_becomes_a_pull_request_whose_ci_is_shown(new_server, context, repo, github, check_access):
    server = new_server(f'[review]\ngh = "{github.program}"\npr_every = 1\n').start()
    github.label(github.open_issue("Tea is missing"))
    page = sign_in(context, server.api)
    go(page, "triggers")
    button(page, "Add issue trigger").click()
    field(page, "Label").fill("tilldawn")
    field(page, "Agent").select_option("A shell command")
    page.get_by_label("Prompt").fill("echo tea > list")
    field(page, "Repository").fill(str(repo))
    button(page, "Add").click()
    expect(region(page, "Issues")).to_contain_text("Tea is missing")
    check_access(page)

    region(page, "Issues").get_by_role("link", name="#1").click()
    expect(page.get_by_role("link", name="Pull request")).to_be_visible()
    [pull] = github.pulls
    github.run_ci(pull, None)
    expect(region(page, "Standing")).to_contain_text("CI pending")
    github.check_runs[0] |= {"status": "completed", "conclusion": "success"}
    go(page, "inbox")
    expect(page.get_by_role("listitem")).to_contain_text("CI passed")


def test_a_runner_behind_a_tls_relay_shows_its_ports_and_its_absence(new_server, context, tmp_path):
    certificate, times = tls.ensure_certificate(tmp_path / "relay.pem"), config(ttl=8)
    relay = new_server(f'{times}certificate = "{certificate}"').launch("relay", "up", "--port", 0, "--json")
    [url] = json.loads(eventually(lambda: relay.log.endswith("\n") and relay.log))["urls"]
    assert url.startswith("wss://")
    server = new_server(times).start(
        "--slots", 0, "--relay", f"{url}#{tls.server_context(certificate, None)[1]}"
    )
    page = sign_in(context, server.api)
    go(page, "runners")
    button(page, "Invite a runner").click()
    field(page, "Name").fill("attic")
    button(page, "Invite").click()
    command = page.locator(".copyable code").inner_text().split()
    page.keyboard.press("Escape")
    for runner, offered in (("attic", "Revoke"), ("local", "Drain")):
        button(page, f"Actions of {runner}").click()
        expect(page.get_by_role("menuitem")).to_have_text([offered])
        page.keyboard.press("Escape")

    attic = new_server().launch(*command[1:])
    card = server.add(run=f"exec {sys.executable} -m http.server -b 127.0.0.1 0")
    open_card(page, card)
    [port] = eventually(lambda: runners(server)["attic"]["ports"])
    expect(region(page, "Ports")).to_contain_text(f"tilldawn forward {card} {port}")
    expect(region(page, "Transcript")).to_contain_text("The run is under way")

    attic.stop(signal.SIGKILL)
    expect(region(page, "Transcript")).to_contain_text("attic is offline")
    go(page, "")
    expect(region(page, "Running")).to_contain_text("Its runner is offline")
    go(page, "alerts")
    page.get_by_role("link", name="Runner attic").click()
    choose(page, "Actions of attic", "Drain")
    expect(page.get_by_role("row", name="attic")).to_contain_text("draining")


def test_firefox_adds_reviews_and_merges_a_card(shared, repo, tmp_path):
    if not (UI / "node_modules/puppeteer-core").exists():
        pytest.skip("needs puppeteer-core; run `npm ci` in ui/")
    with reserved_port() as port:
        argv = [need("node"), UI / "firefox.mjs", need("firefox-esr"), shared.api.post("/api/sign-in")["url"]]
        env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
        done = subprocess.run([*argv, repo, str(port)], env=env, capture_output=True, text=True, timeout=300)

    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    shared.until(1, lambda card: card["state"] == "done")
    assert repo.show("main", "den") == "fox"
